#pragma once

#include <cstdint>

// What the malloc hooks share with the library. It is exported, but is not part of the API.
namespace vmp::hook_support {

// Above zero while the thread is in the profiler or in an allocator, where what it allocates is not
// the program's doing. Initial-exec, because the other models may allocate on a thread's first use.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local uint32_t own_work_depth;

// Async-signal-safe.
class ScopedOwnWork {
 public:
  ScopedOwnWork() { ++own_work_depth; }
  ScopedOwnWork(const ScopedOwnWork&) = delete;
  ScopedOwnWork& operator=(const ScopedOwnWork&) = delete;
  ~ScopedOwnWork() { --own_work_depth; }
};

}  // namespace vmp::hook_support
