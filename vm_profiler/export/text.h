#pragma once

#include <string>
#include <string_view>

#include "vm_profiler/profile.h"

namespace vmp::internal {

// Replaces each byte that is not part of valid UTF-8 with U+FFFD.
std::string ValidUtf8(std::string_view text);

// A name fit for one line of text: valid UTF-8, not empty, and with spaces for control characters.
std::string OneLineName(std::string_view name);

// The name, and for generated and interpreted code the tier: "fib [baseline]".
std::string FrameLabel(const Profile& profile, const Profile::Frame& frame);

// The weight of each stack's own samples, by StackIndex, over all threads.
std::vector<int64_t> WeightsByStack(const Profile& profile);

}  // namespace vmp::internal
