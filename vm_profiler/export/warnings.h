#pragma once

#include <string>

#include "vm_profiler/profile.h"

namespace vmp::internal {

// A line for each thing that the profile lacks, or that the VM has told us wrongly, with what to do
// about it. It is empty if there is none.
std::string WarningLines(const Profile& profile);

// A line about the functions that are shown by their address. It is empty if there are none.
std::string UnnamedFunctionsLine(const Profile& profile);

}  // namespace vmp::internal
