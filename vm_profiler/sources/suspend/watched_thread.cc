#include "vm_profiler/sources/suspend/watched_thread.h"

#include "vm_profiler/os/mapping.h"

namespace vmp::internal {

using namespace std::chrono_literals;
using Unseen = InterruptListener::Unseen;

namespace {

// Wine enters its kernel through code of its own, which lies where a program sees no memory at all.
// A thread that is caught there has no registers that a walk could start from.
bool IsOutsideAddressSpace(Address pc) {
  MEMORY_BASIC_INFORMATION run;
  return VirtualQuery(pc.As<void>(), &run, sizeof run) != 0 && run.State == MEM_FREE;
}

}  // namespace

WatchedThread::WatchedThread(ThreadId id, InterruptListener& listener)
    : id_(id),
      listener_(listener),
      handle_(OpenThread(
          THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | THREAD_QUERY_INFORMATION | SYNCHRONIZE,
          FALSE, static_cast<DWORD>(id))) {
  if (handle_) {
    teb_ = TebOf(handle());
    is_in_this_process_ = GetProcessIdOfThread(handle()) == GetCurrentProcessId();
  } else if (GetLastError() != ERROR_INVALID_PARAMETER) {  // That only says that it has exited.
    failure_ = SystemError("cannot open the thread to suspend it");
  }
}

void WatchedThread::Arm(Clock clock, nanoseconds period) {
  if (std::exchange(is_armed_, true)) return;
  if (failure_) listener_.OnFailure(*failure_);
  clock_ = clock;
  resumed_at_ = last_worked_at_ = MonotonicTime();
  wall_time_ = TimeLedger(resumed_at_, period, period);
  const ThreadTimes times = TimesOf(handle());
  user_time_ = RunningTime(times.user, ThreadClock::kTick);
  kernel_time_ = RunningTime(times.kernel, ThreadClock::kTick);
}

void WatchedThread::Disarm() {
  if (!std::exchange(is_armed_, false)) return;
  if (clock_ != Clock::kWall) {
    const ThreadTimes times = TimesOf(handle());
    ReportUnseen(user_time_.TakeRest(times.user), kernel_time_.TakeRest(times.kernel));
  } else if (!HasEnded(handle())) {
    ReportUnseen(wall_time_.TakeWholePeriods(MonotonicTime()), 0ns);
  }
}

void WatchedThread::ReportUnseen(nanoseconds user, nanoseconds kernel) {
  if (user > 0ns) listener_.OnUnseenTime(Unseen::kUnsampled, user);
  if (kernel > 0ns) listener_.OnUnseenTime(Unseen::kKernel, kernel);
}

void WatchedThread::Look(const MemoryReader& process, const SystemCalls& system_calls) {
  // Each suspension wakes a waiting thread, so one that has waited long is looked at less often.
  // If it is then found at work, that sample weighs more.
  constexpr nanoseconds kLongestRest = 8ms;
  const nanoseconds now = MonotonicTime();
  const bool uses_cpu_clock = clock_ != Clock::kWall;
  if (uses_cpu_clock &&
      now - resumed_at_ < std::min((resumed_at_ - last_worked_at_) / 8, kLongestRest))
    return;
  const ThreadTimes times = uses_cpu_clock ? TimesOf(handle()) : ThreadTimes();

  const DWORD earlier_suspensions = SuspendThread(handle());
  if (earlier_suspensions == MAXDWORD) return;
  // The listener of another process's thread may throw.
  const auto resume = [this](HANDLE thread) {
    ResumeThread(thread);
    resumed_at_ = MonotonicTime();
  };
  const std::unique_ptr<void, decltype(resume)> suspended(handle(), resume);
  // SuspendThread only asks. Reading the context waits until the thread has stopped.
  // NOLINTNEXTLINE(misc-redundant-expression): each flag includes that of the CPU.
  CONTEXT saved{.ContextFlags = CONTEXT_CONTROL | CONTEXT_INTEGER};
  if (GetThreadContext(handle(), &saved) != 0) {
    Context context = ContextFromSignal(&saved);
    const AddressRange stack = teb::StackOf(teb_, [&process](Address word) {
      return ReadValue<Address>(process, word).value_or(Address());
    });
    if (stack.Contains(context.registers.sp())) context.signal_stack = stack;

    if (is_in_this_process_ && IsOutsideAddressSpace(context.registers.pc())) {
      // On the CPU clock, the time is among what the samples leave over.
      if (!uses_cpu_clock) ReportUnseen(0ns, wall_time_.TakeAll(now).weight);
    } else if (!uses_cpu_clock) {
      if (const nanoseconds weight = wall_time_.TakeAll(now).weight; weight > 0ns)
        listener_.OnInterrupt(context, weight);
    } else if (earlier_suspensions == 0) {
      ChargeCpuTime(context, system_calls.ActivityAt(context.registers.pc(), process), times, now);
    }
  }
}

void WatchedThread::ChargeCpuTime(const Context& context, Activity activity, ThreadTimes times,
                                  nanoseconds now) {
  const nanoseconds elapsed = now - resumed_at_;
  const bool is_in_kernel = activity != Activity::kUserCode;
  nanoseconds weight{};
  if (activity == Activity::kUserCode) weight = user_time_.TakeSample(times.user, elapsed);
  if (activity == Activity::kSystemCall) weight = kernel_time_.TakeSample(times.kernel, elapsed);
  if (weight > 0ns)
    is_in_kernel ? listener_.OnKernelTime(context, weight) : listener_.OnInterrupt(context, weight);
  if (weight > 0ns || !is_in_kernel) last_worked_at_ = now;
  ReportUnseen(user_time_.TakeMissed(times.user), kernel_time_.TakeMissed(times.kernel));
}

}  // namespace vmp::internal
