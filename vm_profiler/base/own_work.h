#pragma once

#include <cstdint>

// The library exports this namespace for the malloc hooks. It is not part of the API.
namespace vmp::hook_support {

// The profiler must not sample its own allocations. Each thread counts how deep it is in profiler
// code or in an allocator, and the malloc hooks do nothing while that count is above zero.
//
// The TLS model is initial-exec, because the other models may allocate on a thread's first use.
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
