#include "vm_profiler/interrupter.h"

#include "vm_profiler/sources/interrupt_options.h"
#include "vm_profiler/sources/suspend/own_threads.h"

namespace vmp {

using internal::OwnThreads;

struct ThreadInterrupter::State : OwnThreads {
  static internal::ThreadExitHook& ExitHook() {
    static auto* const hook = new internal::ThreadExitHook([](void*) { OnThisThreadExiting(); });
    return *hook;
  }
};

ThreadInterrupter::ThreadInterrupter() : state_(std::make_unique<State>()) {}
ThreadInterrupter::~ThreadInterrupter() = default;

Status ThreadInterrupter::RegisterThisThread(InterruptListener& listener) {
  internal::ThreadExitHook& hook = State::ExitHook();
  if (Status watched = hook.SetForThisThread(&hook); !watched.ok()) return watched;
  return state_->Add(ThisThreadId(), listener);
}

void ThreadInterrupter::UnregisterThisThread() { state_->Remove(ThisThreadId()); }

Status ThreadInterrupter::SetEnabled(ThreadId thread, bool enabled) {
  return state_->SetEnabled(thread, enabled);
}

Result<Clock> ThreadInterrupter::Start(const InterruptOptions& options) {
  if (Status valid = internal::CheckInterruptOptions(options); !valid.ok()) return valid.error();
  if (options.clock == Clock::kTaskClock)
    return Error{ErrorCode::kSystem, "Windows has no task clock; use the CPU clock"};
  const Clock clock = options.clock == Clock::kWall ? Clock::kWall : Clock::kCpuTimer;
  if (Status started = state_->Start(clock, options.hz); !started.ok()) return started.error();
  return clock;
}

void ThreadInterrupter::Stop() { state_->Stop(); }

}  // namespace vmp
