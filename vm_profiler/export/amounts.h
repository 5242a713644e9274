// Weights as text, for the reports in a terminal.
#pragma once

#include <string>

#include "vm_profiler/profile.h"

namespace vmp::internal {

// Such as "1.5 MiB".
std::string AsBytes(int64_t bytes);

// A weight by the profile's metric: "12 ms", "1.5 MiB" or a plain count.
std::string AsAmount(const Profile& profile, int64_t weight);

// With one decimal, such as "12.5%".
std::string AsShare(int64_t part, int64_t whole);

// The amount and its share, and a heading for those that is as wide, such as "self time".
std::string WeightColumn(const Profile& profile, int64_t weight, int64_t total);
std::string WeightHeading(const Profile& profile, std::string_view part);

std::string PadLeft(const std::string& text, size_t width);

}  // namespace vmp::internal
