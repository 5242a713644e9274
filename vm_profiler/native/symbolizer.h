#pragma once

#include <memory>
#include <string>
#include <vector>

#include "codemap/region.h"
#include "vm_profiler/native/module.h"

struct Dwfl;
struct Dwfl_Module;

namespace vmp::internal {

class DebugInfo;

// Names the code of one module, from its file or a separate debug file on this machine. One thread
// at a time.
class Symbolizer {
 public:
  // `file` may be null or empty.
  Symbolizer(std::string path, std::shared_ptr<const Mapping> file);
  Symbolizer(const Symbolizer&) = delete;
  Symbolizer& operator=(const Symbolizer&) = delete;
  ~Symbolizer();

  // Demangled, or "module+0xoffset" where no symbol covers the address.
  std::string FunctionName(uint64_t file_address) const;
  // That function and then those inlined into it, with files and lines where they are known.
  std::vector<SourceFrame> Describe(uint64_t file_address);

 private:
  struct Symbol {
    uint64_t start;
    uint64_t size;
    const char* name;  // Owned by `session_`.
  };

  void ReadSymbols(Dwfl_Module* module);

  std::string path_;
  std::shared_ptr<const Mapping> file_;
  Dwfl* session_ = nullptr;
  std::vector<Symbol> symbols_;  // By start, one for each.
  std::unique_ptr<DebugInfo> debug_info_;
};

}  // namespace vmp::internal
