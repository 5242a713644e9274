#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "codemap/unwind_table.h"

namespace vmp::internal {

// Rules for a section that the linker or the C runtime wrote, such as a PLT, by offset in the
// section. lld gives these no unwind data, and no linker gives .init any. The table is empty for
// any other section, and has gaps where the code is not recognised.
UnwindTable RulesForLinkerStubs(std::string_view section_name, std::span<const uint8_t> code);

}  // namespace vmp::internal
