#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "codemap/unwind_table.h"

namespace vmp::internal {

// Whether the linker or the C runtime wrote a section, such as a PLT. lld gives these no unwind
// data, and no linker gives .init any.
inline bool HoldsLinkerStubs(std::string_view section_name) {
  return section_name.starts_with(".plt") || section_name == ".iplt" || section_name == ".init" ||
         section_name == ".fini";
}

// Infers the rules for such a section, by offset in it. The table has gaps where the code is not
// recognised.
UnwindTable RulesForLinkerStubs(std::string_view section_name, std::span<const uint8_t> code);

// To work round an erratum of a CPU, a linker may move one instruction out of a function into a
// veneer, which ends with a jump back. A veneer has a symbol, but no unwind data.
bool IsVeneer(std::string_view symbol_name);
inline constexpr size_t kVeneerSize = 8;
// Returns the address that the instruction was moved from.
std::optional<Address> OriginOfVeneer(Address veneer, std::span<const uint8_t> code);

}  // namespace vmp::internal
