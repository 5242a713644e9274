#pragma once

#include <span>
#include <string>
#include <vector>

#include "codemap/unwind_table.h"

namespace vmp::test {

struct CompiledFunction {
  std::span<const uint8_t> code;
  uint64_t file_address;
  UnwindTable rules;  // The compiler's.
};

// Each function that has unwind data in the loaded library whose path holds `name`.
std::vector<CompiledFunction> FunctionsOf(std::string_view name);

}  // namespace vmp::test
