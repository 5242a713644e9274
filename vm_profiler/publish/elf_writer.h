#pragma once

#include <cstdint>
#include <vector>

#include "codemap/region.h"
#include "codemap/result.h"

namespace vmp::internal {

// Both return an ELF file for a debugger to read from memory. It holds its own address, so the
// vector may be moved but not copied.

// It has the region's symbol, lines, inlined calls and unwind rules, but none of its code.
Result<std::vector<uint8_t>> WriteElf(const Region& code);
std::vector<uint8_t> WriteEmptyElf();

}  // namespace vmp::internal
