// A walk whose chain is broken ends in a frame that says which expression failed, for the author of
// the chain. Everything here is async-signal-safe.
#pragma once

#include "vm_profiler/chain/place.h"
#include "vm_profiler/chain/program.h"

namespace vmp::internal {

// In the order of ChainField.
inline constexpr std::array<std::string_view, kChainFieldCount> kChainFieldNames = {
    "head", "next", "function",   "position", "stack_address",
    "name", "file", "first_line", "line",     "identity"};

constexpr RegionId NoteOfFailure(ChainField field) { return RegionId{kFirstPlaceId + Raw(field)}; }

// Returns the expression's name, or nothing if the id is not such a note's.
constexpr std::string_view FailedExpression(RegionId id) {
  return Raw(id) - kFirstPlaceId < kChainFieldCount ? kChainFieldNames[Raw(id) - kFirstPlaceId]
                                                    : "";
}

}  // namespace vmp::internal
