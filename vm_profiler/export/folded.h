#pragma once

#include <ostream>

#include "vm_profiler/profile.h"

namespace vmp::internal {

void WriteFolded(const Profile& profile, std::ostream& out);

}  // namespace vmp::internal
