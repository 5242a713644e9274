// What `vmp report` and `vmp diff` print, beyond the summary.
#pragma once

#include "codemap/result.h"
#include "vm_profiler/profile.h"

namespace vmp::internal {

// A function's cost, its hottest lines, and up to `rows` of its callers and of its callees.
Result<std::string> ReportFunction(const Profile& profile, std::string_view name, size_t rows);

// The disassembly of the hottest code, or with a name, of that function's.
Result<std::string> ReportInstructions(const Profile& profile, std::string_view name,
                                       size_t listings);

// The functions whose self weight changed most. It takes what PutSideBySide gives.
std::string ReportDifference(const Profile& both, size_t rows);

}  // namespace vmp::internal
