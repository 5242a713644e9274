// Optimized code ends with its exits to the deoptimizer. Each has a position, which V8 keeps among
// the code's relocations and not in its table of positions.
#pragma once

#include <span>

#include "vm_profiler/adapters/v8/code_objects.h"

namespace vmp::v8_adapter {

// The eager exits, to which failed checks jump, come first. The rest are lazy: to deoptimize a
// frame that is in a call, V8 points its return address at one of those.
struct Exits {
  uint32_t first_offset = 0;
  uint32_t eager_count = 0;
  std::vector<ScriptPosition> positions;
};

// `relocations` is the code's relocation data, as V8 stores it.
std::vector<ScriptPosition> PositionsOfExits(std::span<const uint8_t> relocations);

// Rows for a table of positions, which cover the exits themselves.
Places PlacesOfExits(const Exits& exits);

// Before V8 14, Maglev's code has no table of positions. But nearly every call and check leads to
// an exit, so this makes a table from those. Returns nothing if the exits do not fit the code.
std::optional<Places> PlacesBeforeExits(AddressRange code, const Exits& exits);

}  // namespace vmp::v8_adapter
