// Better rules for the few functions of the C and C++ runtimes that leave by loading another
// frame's registers. Their own unwind data goes on describing the frame that they are dismantling.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "codemap/unwind_table.h"

namespace vmp::internal {

// These are as in ElfTools.
bool NeedsCorrection(std::string_view function);
std::optional<UnwindTable> CorrectRules(std::string_view function, std::span<const uint8_t> code,
                                        const UnwindTable& rules);

// How libgcc's unwinder keeps its `_Unwind_Context`. Each CPU has a file that defines this.
struct UnwinderLayout {
  Register first_argument;
  Register third_argument;
  int32_t return_address_in_context;
};
extern const UnwinderLayout kUnwinderLayout;

}  // namespace vmp::internal
