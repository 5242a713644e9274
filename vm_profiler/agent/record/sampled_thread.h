#pragma once

#include <array>
#include <atomic>
#include <csignal>

#include "vm_profiler/agent/record/this_thread.h"
#include "vm_profiler/link/events.h"
#include "vm_profiler/sources/kernel_ticks.h"
#include "vm_profiler/sources/packed_labels.h"
#include "vm_profiler/sources/time_ledger.h"

namespace vmp::cli::agent {

// One thread's timer, and its account of time. Everything is async-signal-safe. The handler cannot
// rely on the thread pointer, so it finds this by the thread's id and touches no thread-local.
//
// Invariant: entries are linked into a bucket and never freed, and one belongs to the thread whose
// id it has. Only that thread uses it, with the signal blocked or from the handler, except that any
// thread may call DeleteTimer.
class SampledThread {
 public:
  // Returns null if there is no memory.
  static SampledThread* Claim(const AgentThread& thread);
  static SampledThread* Find(ThreadId thread);
  static void ForEach(void (*visit)(SampledThread&));
  static bool IsFromTimer(const siginfo_t& info);

  // Deletes the timer and gives the entry up.
  void Release();
  // The same in the child of a fork, which has no timers.
  void Abandon();
  void DeleteTimer();

  // Creates the timer if need be. Returns zero, or an error number.
  int SetRole(internal::SignalRole role);
  internal::SignalRole role() const { return role_; }
  void OnTimer(const void* ucontext);
  void OnSignalFromVmp(const void* ucontext);
  // Returns the time since the last sample, if the timer accounts for all of the thread's time.
  std::chrono::nanoseconds TakeUnsampledTime();

 private:
  using nanoseconds = std::chrono::nanoseconds;
  static constexpr int kNoTimer = -1;

  void StartTimer();
  void TakeSample(const void* ucontext, internal::SampleEvent::Kind kind, nanoseconds weight);

  std::atomic<ThreadId> id_{};
  SampledThread* next_ = nullptr;
  std::atomic<int> timer_{kNoTimer};

  const AgentThread* thread_ = nullptr;
  internal::SignalRole role_ = internal::SignalRole::kStandby;
  bool is_signalled_by_vmp_ = false;
  internal::TimeLedger ledger_;
  internal::KernelTicks kernel_ticks_;
  nanoseconds last_cpu_time_{};
  nanoseconds rest_until_{};
  internal::SampleEvent next_sample_;  // It gathers the losses until one gets through.
  std::array<char, internal::kMaxPackedLabelsSize> labels_{};  // Too large for a signal stack.
};

}  // namespace vmp::cli::agent
