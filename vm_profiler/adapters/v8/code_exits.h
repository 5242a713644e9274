// Before V8 14, Maglev's code has no table of positions. But each of its exits to the deoptimizer
// has a position, and nearly every call and check leads to an exit. This makes a table from those.
#pragma once

#include <span>

#include "vm_profiler/adapters/v8/code_objects.h"

namespace vmp::v8_adapter {

// The exits start at `first_exit`. `relocations` is the code's relocation data, as V8 stores it.
// Returns nothing if that does not fit the code.
std::optional<Places> PlacesFromExits(AddressRange code, uint32_t first_exit,
                                      std::span<const uint8_t> relocations);

}  // namespace vmp::v8_adapter
