#pragma once

#include <functional>

#include "vm_profiler/stacks.h"

namespace vmp::internal {

// Each thread has one of these in its thread-local storage, where another process can find it.
struct PublishedThread {
  ThreadStacks stacks;
  // Its own address, once the VM has asked for `stacks`. A runtime such as Go's puts the thread
  // pointer to its own use, and what lies at the same offset then is not ours.
  Address self;
};

// If this is set, each thread calls it from within its first ThisThreadStacks.
inline constinit std::atomic<void (*)(const PublishedThread&)> on_thread_published{nullptr};

// The thread pointer of the thread that was given `stacks`. On Windows that is the address of its
// TEB. Async-signal-safe, and touches no thread-local.
Address ThreadPointerOf(const ThreadStacks& stacks);

// These two let another process find a thread's PublishedThread. The first gives the same for every
// thread, and never zero. The second takes that, and gives where the record would be.
ptrdiff_t PlaceOfPublishedThreads();
Address FindPublishedThread(Address thread_pointer, ptrdiff_t place,
                            const std::function<Address(Address)>& read_word_or_zero);

// ThisThreadStacks for a thread that has called that already. Async-signal-safe.
ThreadStacks& ThisThreadStacksAsTheyAre();

// ThisThreadStacks for use within malloc or a signal handler, where the C library may hold the
// thread's lock. It neither locks nor allocates, but its first call on a thread may read a file.
const ThreadStacks& ThisThreadStacksWithoutLocks();

}  // namespace vmp::internal
