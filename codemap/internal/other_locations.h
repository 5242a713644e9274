#pragma once

#include <atomic>

#include "codemap/code_map.h"

namespace vmp::internal {

// A walk may give a frame an id that is no region's, as it does for the frames of a frame chain. If
// this is set, CodeMap::Describe asks it about the ids that the map does not have.
inline constinit std::atomic<std::optional<LocationDescription> (*)(RegionId)>
    describe_other_location{nullptr};

}  // namespace vmp::internal
