#pragma once

#include "vm_profiler/profile.h"

namespace vmp::internal {

inline constexpr double kNamelessShareWorthTelling = 0.2;

// The share of a profile's time, from 0 to 1, whose leaf is generated code that nothing has named.
double NamelessShare(const Profile& profile);

}  // namespace vmp::internal
