#pragma once

#include <ctime>

#include "vm_profiler/os/threads.h"

namespace vmp::internal {

// What timers need to know of a thread. Good until that thread exits.
struct OsThread {
  static OsThread This();
  // For any thread of this process.
  static OsThread Of(ThreadId id);
  bool IsAlive() const;
  // Async-signal-safe, and works from any thread.
  nanoseconds CpuTime() const;
  // How much of that time was spent in the kernel, as sampled by the kernel's tick. Also
  // async-signal-safe.
  nanoseconds KernelTime() const;

  ThreadId id{};
  clockid_t cpu_clock{};
};

}  // namespace vmp::internal
