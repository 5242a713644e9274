#pragma once

#include <atomic>
#include <memory>

#include "vm_profiler/interrupter.h"
#include "vm_profiler/sources/kernel_ticks.h"
#include "vm_profiler/sources/signal/interrupt_source.h"
#include "vm_profiler/sources/task_clock_estimate.h"
#include "vm_profiler/sources/time_ledger.h"

namespace vmp::internal {

// One thread's timer and listener.
//
// Invariant: the handler sets `in_handler_` and then reads `armed_signal_`; Disarm clears
// `armed_signal_` and then reads `in_handler_`. All four are sequentially consistent, so either the
// handler backs off or Disarm waits for it. The other members belong to the handler while the
// thread is armed, and otherwise to whoever holds its owner's lock.
class InterruptedThread {
 public:
  InterruptedThread(InterruptListener& listener, OsThread thread)
      : listener_(listener), thread_(thread) {}

  ThreadId id() const { return thread_.id; }

  // Any thread may call Arm and Disarm, with its owner's lock held. `options` must name a
  // signal, and a clock other than kCpu. With `may_fall_back`, a thread that cannot have the task
  // clock gets the CPU timer, and one that can gets that timer as well, for its kernel time.
  void Arm(const InterruptOptions& options, bool may_fall_back, double first_period_share);
  void Disarm();
  // These two are for the child of a fork, and free nothing. Call the first for each thread, and
  // then the second for the one that forked. That disarms it without telling the listener.
  void DisownSources();
  void ResetAfterFork();

  // Call this from the thread's own signal handler.
  void HandleSignal(int signal, const siginfo_t& info, const void* ucontext);

 private:
  nanoseconds Now() const { return clock_ == Clock::kWall ? MonotonicTime() : thread_.CpuTime(); }

  void OnKernelTick(const void* ucontext);
  const Context& ReadContext(const void* ucontext);
  void HoldUnseenTime(nanoseconds time);
  void ReportUnseenTime(nanoseconds time);

  Context context_;  // The handler's alone. It lies here to spare the signal stack.
  std::atomic<int> armed_signal_{0};
  std::atomic<bool> in_handler_{false};

  InterruptListener& listener_;
  OsThread thread_;
  bool armed_ = false;
  Clock clock_ = Clock::kWall;
  TimeLedger ledger_;
  TaskClockEstimate estimate_;
  nanoseconds kernel_time_accounted_{};
  // This is null even while the thread is armed, if the system refused to create a timer.
  std::unique_ptr<InterruptSource> source_;
  std::unique_ptr<InterruptSource> tick_timer_;  // Null unless it runs beside the task clock.
  KernelTicks kernel_ticks_;
  // Time that the task clock skipped, and that no tick in the kernel has claimed yet.
  nanoseconds held_time_{};
};

}  // namespace vmp::internal
