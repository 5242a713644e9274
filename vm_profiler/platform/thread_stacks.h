#pragma once

#include "vm_profiler/stacks.h"

namespace vmp::internal {

// ThisThreadStacks for use within malloc, where the C library may hold the thread's lock. It
// neither locks nor allocates, but its first call on a thread may read a file.
const ThreadStacks& ThisThreadStacksWithoutLocks();

}  // namespace vmp::internal
