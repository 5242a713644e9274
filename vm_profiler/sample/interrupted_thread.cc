#include "vm_profiler/sample/interrupted_thread.h"

#include <thread>

namespace vmp::internal {

using Unseen = InterruptListener::Unseen;

void InterruptedThread::Arm(const InterruptOptions& options, bool may_fall_back,
                            double first_period_share) {
  if (std::exchange(armed_, true)) return;
  // The task clock repeats its first period until the handler has run, so that must not be tiny.
  constexpr nanoseconds kShortestPeriod = std::chrono::microseconds(50);
  const nanoseconds period = nanoseconds(std::chrono::seconds(1)) / options.hz;
  const nanoseconds first_period = std::max(
      kShortestPeriod, std::chrono::duration_cast<nanoseconds>(period * first_period_share));
  const InterruptSource::Schedule schedule{thread_, options.signal, first_period, period};

  clock_ = options.clock;
  auto source = clock_ == Clock::kTaskClock ? MakeTaskClock(schedule) : MakeTimer(clock_, schedule);
  if (!source.ok() && clock_ == Clock::kTaskClock && may_fall_back) {
    clock_ = Clock::kCpuTimer;
    source = MakeTimer(clock_, schedule);
  }
  ledger_ = TimeLedger(Now(), first_period, period);
  kernel_time_accounted_ = thread_.KernelTime();
  if (!source.ok()) {
    listener_.OnFailure(source.error());
    return;
  }
  source_ = std::move(source).value();
  armed_signal_.store(options.signal);
  source_->Start();
}

void InterruptedThread::Disarm() {
  if (!std::exchange(armed_, false)) return;
  armed_signal_.store(0);
  while (in_handler_.load()) std::this_thread::yield();
  ReportUnseenTime(ledger_.TakeWholePeriods(Now()));
  source_.reset();
}

// The task clock is also silent while its signal is blocked. The kernel's own count is too coarse
// to tell the two apart in a short stretch, but does in a long one.
void InterruptedThread::ReportUnseenTime(nanoseconds time) {
  constexpr nanoseconds kLongStretch = std::chrono::milliseconds(30);
  if (time.count() == 0) return;
  bool in_kernel = source_ != nullptr && clock_ == Clock::kTaskClock;
  if (in_kernel && time >= kLongStretch) {
    const nanoseconds kernel_time = thread_.KernelTime();
    in_kernel = kernel_time - std::exchange(kernel_time_accounted_, kernel_time) >= time / 4;
  } else {
    kernel_time_accounted_ += time;
  }
  listener_.OnUnseenTime(in_kernel ? Unseen::kKernel : Unseen::kUnsampled, time);
}

void InterruptedThread::ResetAfterFork(bool is_this_thread) {
  armed_ = false;
  armed_signal_.store(0);
  in_handler_.store(false);
  if (source_ != nullptr) source_->Disown();
  source_.reset();
  if (is_this_thread) thread_ = OsThread::This();
}

void InterruptedThread::HandleSignal(int signal, const siginfo_t& info, const void* ucontext) {
  in_handler_.store(true);
  if (armed_signal_.load() == signal && source_->Acknowledge(info)) {
    const auto [weight, unseen] =
        clock_ == Clock::kTaskClock ? ledger_.TakeOnePeriod(Now()) : ledger_.TakeAll(Now());
    ReportUnseenTime(unseen);
    listener_.OnInterrupt(ContextFromSignal(ucontext), weight);
  }
  in_handler_.store(false, std::memory_order_release);
}

}  // namespace vmp::internal
