// Makes one profile of several that were read from files.
#pragma once

#include "codemap/result.h"
#include "vm_profiler/profile.h"

namespace vmp::internal {

// Adds them up. Windows of one recording follow each other in time. Fails if they measure different
// things. There must be at least one.
Result<Profile> MergeProfiles(std::vector<Profile> profiles);

// Returns a profile with two threads, which have all of the one's weights and all of the other's,
// by `after`'s metric. A function is one entry in both, even if its file or its lines have moved.
// With `normalize`, the weights of `before` are scaled to the same total.
Result<Profile> PutSideBySide(Profile before, Profile after, bool normalize);

}  // namespace vmp::internal
