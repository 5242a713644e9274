#pragma once

#include <span>
#include <string>

#include "vm_profiler/profile.h"

namespace vmp::cli {

// What `vmp verify` prints, from each process's findings. The last line is "exact at X of Y
// instructions".
std::string VerifyReportOf(std::span<const Profile> findings);

}  // namespace vmp::cli
