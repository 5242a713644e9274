#pragma once

#include <atomic>
#include <memory>

#include "vm_profiler/interrupter.h"
#include "vm_profiler/platform/interrupt_source.h"
#include "vm_profiler/sample/time_ledger.h"

namespace vmp::internal {

// One thread's timer and listener.
//
// Invariant: the handler sets `in_handler_` and then reads `armed_signal_`; Disarm clears
// `armed_signal_` and then reads `in_handler_`. All four are sequentially consistent, so the
// handler backs off or Disarm waits for it. The other members are the handler's while the thread is
// armed, and otherwise belong to whoever holds the interrupters' lock.
class InterruptedThread {
 public:
  // On the thread itself.
  explicit InterruptedThread(InterruptListener& listener) : listener_(listener) {}

  ThreadId id() const { return thread_.id; }

  // From any thread, with the lock held. The signal must be set and the clock chosen, though with
  // `may_fall_back` a thread that cannot have the task clock gets the CPU timer.
  void Arm(const InterruptOptions& options, bool may_fall_back, double first_period_share);
  void Disarm();
  // In the child of a fork. Disarms without telling the listener.
  void ResetAfterFork(bool is_this_thread);

  // In the thread's signal handler.
  void HandleSignal(int signal, const siginfo_t& info, const void* ucontext);

 private:
  nanoseconds Now() const { return clock_ == Clock::kWall ? MonotonicTime() : thread_.CpuTime(); }

  void ReportUnseenTime(nanoseconds time);

  std::atomic<int> armed_signal_{0};
  std::atomic<bool> in_handler_{false};

  InterruptListener& listener_;
  OsThread thread_ = OsThread::This();
  bool armed_ = false;
  Clock clock_ = Clock::kWall;
  TimeLedger ledger_;
  nanoseconds kernel_time_accounted_{};
  std::unique_ptr<InterruptSource> source_;  // Null while armed if the system refused.
};

}  // namespace vmp::internal
