#pragma once

#include <string_view>
#include <vector>

#include "vm_profiler/images/pe/pe_image.h"

namespace vmp::internal {

// The names that an image has within it: its exports, and the COFF symbol table that MinGW's linker
// leaves in a file unless it is stripped. DbgHelp passes over that table.
class OwnSymbols {
 public:
  struct Symbol {
    Rva start{};
    std::string name;  // Still mangled.
  };

  OwnSymbols() = default;
  explicit OwnSymbols(const PeImage& image);

  // The nearest at or below the address, which may be another function's. Null if there is none.
  const Symbol* Before(Rva address) const;

 private:
  void ReadCoffTable(const HeldFile& file);

  std::vector<Symbol> symbols_;  // In order of start, with one for each start.
};

}  // namespace vmp::internal
