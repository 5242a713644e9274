// A function table from rules, for the system's unwinder.
//
// The format can describe only a prologue of a few fixed forms. So each row of rules becomes a
// function of its own, whose codes describe the frame as it is from the first byte.
#pragma once

#include <string_view>
#include <vector>

#include "codemap/unwind_table.h"

namespace vmp::pdata {

struct ExportedTable {
  struct Function {
    CodeOffset begin{};
    CodeOffset end{};
    std::vector<uint8_t> unwind_info;
  };

  std::vector<Function> functions;  // In ascending order.
  // Why the system may fail to unwind through a call in the code. Empty if there is no such reason.
  std::string_view problem;
};

// `code` shows where the return addresses are.
ExportedTable ExportTable(const UnwindTable& rules, std::span<const uint8_t> code);

}  // namespace vmp::pdata
