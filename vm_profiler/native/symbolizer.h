#pragma once

#include <memory>
#include <string>
#include <vector>

#include "vm_profiler/native/module.h"

struct Dwfl;
struct Dwfl_Module;

namespace vmp::internal {

// Names the functions of one module, from its file or a separate debug file on this machine.
// One thread at a time.
class Symbolizer {
 public:
  explicit Symbolizer(std::shared_ptr<const Module> module);
  Symbolizer(const Symbolizer&) = delete;
  Symbolizer& operator=(const Symbolizer&) = delete;
  ~Symbolizer();

  // Demangled, or "module+0xoffset" where no symbol covers the address.
  std::string FunctionName(uint64_t file_address) const;

 private:
  struct Symbol {
    uint64_t start;
    uint64_t size;
    const char* name;  // Owned by `session_`.
  };

  void ReadSymbols();

  std::shared_ptr<const Module> module_;
  Dwfl* session_ = nullptr;
  Dwfl_Module* file_ = nullptr;
  std::vector<Symbol> symbols_;  // By start, one for each.
};

}  // namespace vmp::internal
