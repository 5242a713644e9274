#pragma once

#include <array>
#include <atomic>
#include <functional>

#include "vm_profiler/sources/suspend/rounds.h"

namespace vmp::internal {

// The one thread of this process that suspends others. It keeps two hangs away that would come of
// its being stopped while it has another suspended. It is never ended or destroyed.
//
// The first is at exit. ExitProcess kills all other threads, and would never go on if this one had
// just suspended its caller. But it takes the lock of the process's block first, so that is held
// around each suspension.
//
// The second is with a host that suspends threads itself, as MiniDumpWriteDump does. Two threads
// can suspend each other at once. So two guards watch for a suspension that lasts, and resume this
// thread. One is created before it and one after, so a host that goes through all threads in either
// order has not yet stopped both.
class SamplerThread {
 public:
  // `round` returns when it should next be called, or nothing to wait for Wake.
  using Round = std::function<std::optional<nanoseconds>()>;

  // Does nothing once it has succeeded. One thread at a time.
  Status Start(Round round);

  // Any thread may call these two.
  void Wake();
  bool IsOneOfOurs(ThreadId thread) const;

  // For `round`. Calls `suspend`, unless the process may be exiting.
  void Guard(const auto& suspend) {
    if (TryEnterCriticalSection(process_lock_) == 0) return;
    ++suspension_edges_;
    suspend();
    ++suspension_edges_;
    LeaveCriticalSection(process_lock_);
  }

 private:
  enum Role : uint8_t { kEarlierGuard, kSampler, kLaterGuard, kRoleCount };

  void RunSampler();
  void RunGuard(Role role);

  Round round_;
  std::optional<PreciseTimer> timer_;
  CRITICAL_SECTION* process_lock_ = nullptr;
  std::array<Handle, kRoleCount> wake_;
  std::array<std::atomic<HANDLE>, kRoleCount> threads_{};

  // Invariant: the count is odd while the sampler may have a thread suspended. The guards sleep
  // only while it is idle, and it wakes them before it is next at work.
  std::atomic<uint64_t> suspension_edges_{0};
  std::atomic<bool> is_idle_{true};
};

}  // namespace vmp::internal
