#include "vm_profiler/sources/signal/interrupted_thread.h"

#include <thread>

#include "codemap/os/fork.h"

namespace vmp::internal {

using Unseen = InterruptListener::Unseen;

constexpr nanoseconds kLongStretch = std::chrono::milliseconds(30);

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
  estimate_ = TaskClockEstimate(period);
  kernel_time_accounted_ = thread_.KernelTime();
  if (!source.ok()) {
    listener_.OnFailure(source.error());
    return;
  }
  source_ = std::move(source).value();
  if (clock_ == Clock::kTaskClock && may_fall_back) {
    auto timer = MakeTimer(Clock::kCpuTimer, {thread_, options.signal, KernelTicks::kTimerPeriod,
                                              KernelTicks::kTimerPeriod});
    if (timer.ok()) tick_timer_ = std::move(timer).value();
    kernel_ticks_ = KernelTicks(kernel_time_accounted_, period);
  }
  armed_signal_.store(options.signal);
  source_->Start();
  if (tick_timer_ != nullptr) tick_timer_->Start();
}

void InterruptedThread::Disarm() {
  if (!std::exchange(armed_, false)) return;
  armed_signal_.store(0);
  while (in_handler_.load()) std::this_thread::yield();
  ReportUnseenTime(std::exchange(held_time_, {}) + ledger_.TakeWholePeriods(Now()));
  source_.reset();
  tick_timer_.reset();
}

// A tick only estimates the kernel's time, so it gets no more than the task clock really skipped.
void InterruptedThread::OnKernelTick(const void* ucontext) {
  if (!kernel_ticks_.OnSignal(thread_.KernelTime())) return;
  held_time_ += ledger_.TakeWholePeriods(Now());
  const nanoseconds time = std::min(kernel_ticks_.TakeClaim(), held_time_);
  if (time.count() == 0) return;
  held_time_ -= time;
  kernel_time_accounted_ += time;
  listener_.OnKernelTime(ReadContext(ucontext), time);
}

const Context& InterruptedThread::ReadContext(const void* ucontext) {
  // An assignment would put a temporary on the signal stack.
  return *new (&context_) Context(ContextFromSignal(ucontext));
}

void InterruptedThread::HoldUnseenTime(nanoseconds time) {
  held_time_ += time;
  if (tick_timer_ == nullptr || held_time_ >= kLongStretch)
    ReportUnseenTime(std::exchange(held_time_, {}));
}

// Reports time in which no interrupt came. On the task clock, that means either that the thread was
// in the kernel or that it had blocked the signal. The kernel's own count of system time is coarse,
// so it can tell the two apart only over a long stretch. A short one is taken for kernel time.
void InterruptedThread::ReportUnseenTime(nanoseconds time) {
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

void InterruptedThread::DisownSources() {
  for (InterruptSource* source : {source_.get(), tick_timer_.get()}) {
    if (source != nullptr) source->Disown();
  }
}

void InterruptedThread::ResetAfterFork() {
  armed_ = false;
  armed_signal_.store(0);
  in_handler_.store(false);
  held_time_ = {};
  Abandon(source_);
  Abandon(tick_timer_);
  thread_ = OsThread::This();
}

void InterruptedThread::HandleSignal(int signal, const siginfo_t& info, const void* ucontext) {
  in_handler_.store(true);
  const bool is_armed = armed_signal_.load() == signal;
  if (is_armed && source_->Acknowledge(info)) {
    const auto [weight, unseen] = clock_ == Clock::kTaskClock
                                      ? ledger_.TakeOnePeriod(estimate_.AtInterrupt(
                                            MonotonicTime(), [this] { return Now(); }))
                                      : ledger_.TakeAll(Now());
    HoldUnseenTime(unseen);
    listener_.OnInterrupt(ReadContext(ucontext), weight);
  } else if (is_armed && tick_timer_ != nullptr && tick_timer_->Acknowledge(info)) {
    OnKernelTick(ucontext);
  }
  in_handler_.store(false, std::memory_order_release);
}

}  // namespace vmp::internal
