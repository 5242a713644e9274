// Rules from a function table, for prologues, bodies and epilogues alike.
#pragma once

#include <optional>

#include "codemap/pdata/format.h"
#include "codemap/unwind_table.h"

namespace vmp::pdata {

// The rule at one address in the function, or none if its unwind data is damaged. It is
// async-signal-safe if `image` is.
std::optional<UnwindRule> ReadRule(const ImageBytes& image, RuntimeFunction function, Rva address);

// The same for every address, by offset in the function. The table is empty if there is none.
UnwindTable ImportFunction(const ImageBytes& image, RuntimeFunction function);

}  // namespace vmp::pdata
