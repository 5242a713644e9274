#pragma once

#include <elfutils/libdwfl.h>

#include <functional>
#include <memory>

#include "vm_profiler/images/elf/elf_sections.h"

namespace vmp::internal {

// libdw's view of an image's file or of its debug file. libdw reads in place, and would fault if
// the file were cut short. So it is given a copy of the sections that hold names. One thread at a
// time.
class SymbolFile {
 public:
  // Returns null if the file is not ELF, or is no longer as it was when it was opened.
  static std::unique_ptr<SymbolFile> Open(const std::string& path, const HeldFile& file,
                                          bool has_build_id);
  SymbolFile(const SymbolFile&) = delete;
  SymbolFile& operator=(const SymbolFile&) = delete;
  ~SymbolFile() { dwfl_end(session_); }

  // A name lasts as long as this object.
  void ForEachSymbol(const std::function<void(const Elf64_Sym&, const char* name)>& visit);
  bool has_debug_info() const { return has_debug_info_; }
  // Null if there is none, or if it cannot be read.
  Dwarf* ReadDebugInfo();
  bool lacks_shared_debug_file(Dwarf* dwarf) const {
    return needs_shared_debug_file_ && dwarf_getalt(dwarf) == nullptr;
  }

 private:
  SymbolFile() = default;

  Mapping copy_;
  Dwfl* session_ = nullptr;
  Dwfl_Module* module_ = nullptr;
  bool has_debug_info_ = false;
  bool needs_shared_debug_file_ = false;
};

}  // namespace vmp::internal
