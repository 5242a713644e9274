// For a thread of this process that is suspended. Nothing here locks or allocates.
#pragma once

#include "vm_profiler/os/thread_stacks.h"

namespace vmp::internal {

struct ThreadState : PublishedThread {
  Address teb;
  uint64_t serial = 0;
};

// Null unless the thread has asked for its stacks or its serial.
const ThreadState* StateOfSuspendedThread(Address teb);

}  // namespace vmp::internal
