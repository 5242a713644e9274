// The views that change stacks. ApplyView and the page are both built on these.
#pragma once

#include "vm_profiler/profile.h"

namespace vmp::internal {

// Says what each stack has become. It is kNone for one that is left out.
using StackMap = std::vector<StackIndex>;

// Each of these replaces the profile's stacks, and may add frames and notes. It leaves the events
// pointing at the old stacks, for the caller to map.
StackMap KeepScriptFrames(Profile& profile);
// `is_focus` has an entry for each function.
StackMap KeepCallsOf(const std::vector<bool>& is_focus, Profile& profile);

bool HasScriptFrames(const Profile& profile);

}  // namespace vmp::internal
