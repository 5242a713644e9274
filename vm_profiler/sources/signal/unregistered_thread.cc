#include "vm_profiler/sources/signal/unregistered_thread.h"

#include "vm_profiler/os/signals_linux.h"
#include "vm_profiler/os/thread_stacks.h"

namespace vmp::internal {

UnregisteredThread::UnregisteredThread(ThreadId id, const SamplingSetup& setup, bool is_new)
    : thread_(OsThread::Of(id)),
      setup_(setup),
      cpu_time_at_start_(is_new ? nanoseconds(0) : thread_.CpuTime()) {
  mailbox_.emplace(id, static_cast<SignalRecipient&>(*this));
}

UnregisteredThread::~UnregisteredThread() {
  mailbox_.reset();
  if (interrupted_ != nullptr) interrupted_->Disarm();
  if (listener_ != nullptr) listener_->Detach();
}

void UnregisteredThread::OnSignal(int signal, const siginfo_t& info, const void* ucontext) {
  const Stage stage = stage_.load();
  if (stage == Stage::kSampled) interrupted_->HandleSignal(signal, info, ucontext);
  if (stage == Stage::kUnknown) Introduce();
}

// It is not inlined, so that a sample does not pay for its signal stack.
[[gnu::noinline]] void UnregisteredThread::Introduce() {
  introduction_ = {&ThisThreadStacksWithoutLocks(), ThisThreadSerial(), ThisThreadName()};
  stage_ = Stage::kIntroduced;
}

void UnregisteredThread::Update(double first_period_share) {
  const InterruptOptions interrupts{
      setup_.clock, setup_.options.hz,
      setup_.options.signal != 0 ? setup_.options.signal : kDefaultSignal};
  const bool is_wall_clock = interrupts.clock == Clock::kWall;
  // If the system refuses a timer, the next update tries again.
  if (stage_ == Stage::kUnknown && first_timer_ == nullptr) {
    // The timer repeats, since a signal that was blocked may have been taken by sigwait.
    auto timer = MakeTimer(
        is_wall_clock ? Clock::kWall : Clock::kCpuTimer,
        {thread_, interrupts.signal, std::chrono::microseconds(1), std::chrono::seconds(1)});
    if (!timer.ok()) return;
    first_timer_ = std::move(timer).value();
    first_timer_->Start();
  }
  if (stage_ != Stage::kIntroduced) return;

  first_timer_.reset();
  // An earlier update may have run out of memory here.
  if (listener_ != nullptr) listener_->Detach();
  listener_ = std::make_unique<ThreadListener>(
      ThreadIdentity{thread_.id, introduction_.serial, introduction_.name.data()},
      *introduction_.stacks);
  listener_->Attach(setup_.discovery, setup_.sink, setup_.options);
  interrupted_ = std::make_unique<InterruptedThread>(*listener_, thread_);
  if (const nanoseconds missed = thread_.CpuTime() - cpu_time_at_start_;
      !is_wall_clock && missed.count() > 0)
    listener_->OnUnseenTime(InterruptListener::Unseen::kUnsampled, missed);
  stage_ = Stage::kSampled;
  interrupted_->Arm(interrupts, /*may_fall_back=*/setup_.options.clock == Clock::kCpu,
                    first_period_share);
}

void UnregisteredThread::ReportFailure() {
  if (listener_ != nullptr) listener_->ReportFailure();
}

void UnregisteredThread::DisownSources() {
  if (interrupted_ != nullptr) interrupted_->DisownSources();
}

}  // namespace vmp::internal
