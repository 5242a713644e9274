#pragma once

#include "vm_profiler/export/json.h"

namespace vmp::internal {

// Converts to milliseconds, the unit of times in the Firefox Profiler's format.
inline double Milliseconds(std::chrono::nanoseconds time) {
  return static_cast<double>(time.count()) / 1e6;
}

// Adds the allocation tables, if there are any, to a thread's object.
void WriteFirefoxAllocations(const Profile& profile, const Profile::Thread& thread, Json& json);

}  // namespace vmp::internal
