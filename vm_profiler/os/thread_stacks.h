#pragma once

#include "vm_profiler/stacks.h"

namespace vmp::internal {

// Each thread has one of these in static thread-local storage, where another process can find it.
struct PublishedThread {
  ThreadStacks stacks;
  // Its own address, once the VM has asked for `stacks`. A runtime such as Go's puts the thread
  // pointer to its own use, and what lies at the same offset then is not ours.
  Address self;
};

// If this is set, each thread calls it from within its first ThisThreadStacks.
inline constinit std::atomic<void (*)(const PublishedThread&)> on_thread_published{nullptr};

// How far a thread's ThreadStacks lie from its thread pointer. It is the same for every thread.
size_t OffsetOfThreadStacks();

// ThisThreadStacks for use within malloc or a signal handler, where the C library may hold the
// thread's lock. It neither locks nor allocates, but its first call on a thread may read a file.
const ThreadStacks& ThisThreadStacksWithoutLocks();

}  // namespace vmp::internal
