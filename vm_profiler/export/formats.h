// Each of these functions returns the contents of a file in its format, before any compression.
#pragma once

#include <string>

#include "vm_profiler/profile.h"

namespace vmp::internal {

std::string ToFolded(const Profile& profile);
std::string ToFirefox(const Profile& profile);
std::string ToPprof(const Profile& profile);
std::string ToCpuProfile(const Profile& profile);
std::string ToHtml(const Profile& profile);
std::string ToSummary(const Profile& profile, size_t function_count);

// These take a profile that has two threads: all of one run, and all of a later one.
std::string ToDifferentialHtml(const Profile& both);
std::string ToDifferentialFolded(const Profile& both);

}  // namespace vmp::internal
