#pragma once

#include "vm_profiler/link/runtimes.h"
#include "vm_profiler/outside/code/code_owners.h"
#include "vm_profiler/profile/recording.h"

namespace vmp::internal {

// Names a finished recording's generated code, from all that has been listed by now. `began` is the
// monotonic time that the recording's own count from. `runtime` may be null.
void AddLateNames(Recording& recording, nanoseconds began, const NamelessCode& places,
                  const CodeOwners& owners, const Runtime* runtime);

}  // namespace vmp::internal
