#pragma once

#include "vm_profiler/interrupter.h"
#include "vm_profiler/stacks.h"

namespace vmp::cli::agent {

// What the agent keeps for each thread, whether or not it takes signals. It has no destructor, so
// it stays usable until the thread is gone. Nothing here locks or allocates, so it may run within
// malloc. A signal handler may read one that it has a pointer to.
struct AgentThread {
  // If the thread was not adopted at its start, this has to estimate how large its stack is.
  static AgentThread& This();
  // Call one of these at the start of a thread, and the last in the child of a fork.
  static AgentThread& BeginMainThread();
  static AgentThread& BeginThread(size_t stack_size);
  static AgentThread& ContinueAfterFork();

  // The library's, if a VM on this thread publishes records.
  const ThreadStacks& stacks() const {
    const ThreadStacks* published = vm_stacks.load(std::memory_order_acquire);
    return published != nullptr ? *published : bare_stacks;
  }

  ThreadId id{};
  Address thread_pointer;
  ThreadStacks bare_stacks;  // It has only the bounds.
  std::atomic<const ThreadStacks*> vm_stacks{nullptr};
};

}  // namespace vmp::cli::agent
