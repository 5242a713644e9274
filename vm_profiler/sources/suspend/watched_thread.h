#pragma once

#include "vm_profiler/interrupter.h"
#include "vm_profiler/os/threads_windows.h"
#include "vm_profiler/sources/running_time.h"
#include "vm_profiler/sources/suspend/system_calls.h"
#include "vm_profiler/sources/time_ledger.h"

namespace vmp::internal {

// A thread of any process, which is sampled by suspending it. It may exit at any moment. One thread
// at a time may call this, and never the watched one's own Look.
class WatchedThread {
 public:
  WatchedThread(ThreadId id, InterruptListener& listener);

  ThreadId id() const { return id_; }
  HANDLE handle() const { return handle_.get(); }  // Null if it was refused, or had exited.
  bool was_refused() const { return failure_.has_value(); }
  Address teb() const { return teb_; }
  bool is_armed() const { return is_armed_; }

  // `clock` is kWall or kCpuTimer. Either call does nothing if it is repeated.
  void Arm(Clock clock, nanoseconds period);
  void Disarm();

  // Suspends the thread, passes it to the listener, and resumes it. The context's `signal_stack` is
  // the stack that the system says it is on, if the stack pointer agrees. It takes no lock and
  // allocates nothing, if `process` and the listener do not.
  void Look(const MemoryReader& process, const SystemCalls& system_calls);

 private:
  void ChargeCpuTime(const Context& context, Activity activity, ThreadTimes times, nanoseconds now);
  void ReportUnseen(nanoseconds user, nanoseconds kernel);

  const ThreadId id_;
  InterruptListener& listener_;
  Handle handle_;
  std::optional<Error> failure_;
  Address teb_;
  bool is_in_this_process_ = false;

  bool is_armed_ = false;
  Clock clock_ = Clock::kWall;
  TimeLedger wall_time_;
  RunningTime user_time_;
  RunningTime kernel_time_;
  nanoseconds resumed_at_{};
  nanoseconds last_worked_at_{};
};

}  // namespace vmp::internal
