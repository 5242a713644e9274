// Reads ELF files without libelf, so that the walker and its native rules need no library.
#pragma once

#include <elf.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "vm_profiler/target/target.h"

namespace vmp::internal {

// A copy of a table of symbols.
struct SymbolTable {
  SymbolTable() = default;
  SymbolTable(std::span<const uint8_t> entry_bytes, std::span<const uint8_t> name_bytes);

  const char* NameOf(const Elf64_Sym& entry) const {
    return entry.st_name < names.size() ? &names[entry.st_name] : "";
  }

  std::vector<Elf64_Sym> entries;
  std::string names;
};

// Copies the dynamic symbols of a loaded image from the target's memory.
SymbolTable CopyLoadedSymbols(Target& target, const LoadedImage& image);

// The sections of a file, which must outlast this. There are none if it is not ELF.
class ElfSections {
 public:
  explicit ElfSections(const HeldFile& file);

  const HeldFile& file() const { return file_; }
  std::span<const Elf64_Shdr> all() const { return headers_; }
  std::string_view NameOf(const Elf64_Shdr& section) const;
  // Returns null unless the section has contents in the file.
  const Elf64_Shdr* Find(std::string_view name) const;
  // For "frame", finds .debug_frame, or else its older compressed form, .zdebug_frame.
  const Elf64_Shdr* FindDebug(std::string_view kind) const;

  // Each is empty if there is no such section, or if it cannot be read or is too large.
  std::vector<uint8_t> Copy(const Elf64_Shdr* section) const;
  SymbolTable CopySymbols(std::string_view name, size_t most_bytes) const;
  // Finds a symbol that the file defines. `type` is such as STT_FUNC.
  std::optional<Elf64_Sym> FindSymbol(std::string_view table_name, std::string_view name,
                                      int type) const;

 private:
  const HeldFile& file_;
  std::vector<Elf64_Shdr> headers_;
  std::string names_;
};

}  // namespace vmp::internal
