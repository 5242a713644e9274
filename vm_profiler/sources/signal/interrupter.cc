#include "vm_profiler/interrupter.h"

#include <algorithm>
#include <boost/intrusive/list.hpp>
#include <random>

#include "vm_profiler/base/locks.h"
#include "vm_profiler/base/own_work.h"
#include "vm_profiler/os/signals_linux.h"
#include "vm_profiler/sources/interrupt_options.h"
#include "vm_profiler/sources/signal/interrupted_thread.h"
#include "vm_profiler/sources/signal/thread_mailboxes.h"

namespace vmp {
namespace {

using internal::QuickMutex;

// What an interrupter is doing.
struct Schedule {
  bool running = false;
  InterruptOptions options;
  bool may_fall_back = false;
};

// One thread's place in one interrupter.
//
// Invariant: only the thread itself links, unlinks and frees its registrations, each link in one
// store, so its handler can follow them with no lock.
struct Registration : boost::intrusive::list_base_hook<> {
  Registration(const Schedule& owner, InterruptListener& listener)
      : owner(&owner), thread(listener, internal::OsThread::This()) {}

  const Schedule* owner;  // Null once the interrupter is destroyed.
  bool enabled = true;
  internal::InterruptedThread thread;
  std::atomic<Registration*> next_of_thread{nullptr};
};

// Initial-exec, because the other models may allocate on a thread's first use.
[[gnu::tls_model(
    "initial-exec")]] constinit thread_local std::atomic<Registration*> this_threads_registrations{
    nullptr};

Registration* FindOnThisThread(const auto& matches) {
  Registration* registration = this_threads_registrations;
  while (registration != nullptr && !matches(*registration)) {
    registration = registration->next_of_thread;
  }
  return registration;
}

void HandleSignal(int signal, siginfo_t* info, void* ucontext) {
  const int hosts_errno = errno;
  for (Registration* registration = this_threads_registrations; registration != nullptr;
       registration = registration->next_of_thread) {
    registration->thread.HandleSignal(signal, *info, ucontext);
  }
  internal::ThreadMailbox::Deliver(signal, *info, ucontext);
  errno = hosts_errno;
}

// What all interrupters share. Signal handlers belong to the process rather than to any session,
// so there is one of these. `mutex` guards the rest, and every Schedule.
struct SignalOwners {
  // Never destroyed, since threads may outlive main.
  static SignalOwners& Get() {
    static auto* const instance = new SignalOwners;
    return *instance;
  }

  void Update(Registration& registration) {
    const Schedule* owner = registration.owner;
    if (owner != nullptr && owner->running && registration.enabled) {
      registration.thread.Arm(owner->options, owner->may_fall_back,
                              std::uniform_real_distribution()(random));
    } else {
      registration.thread.Disarm();
    }
  }

  void UpdateAll(const Schedule& owner) {
    for (Registration& registration : registrations) {
      if (registration.owner == &owner) Update(registration);
    }
  }

  void RemoveFromThisThread(const auto& matches) {
    for (std::atomic<Registration*>* link = &this_threads_registrations; *link != nullptr;) {
      Registration& registration = **link;
      if (!matches(registration)) {
        link = &registration.next_of_thread;
        continue;
      }
      registration.thread.Disarm();
      link->store(registration.next_of_thread);
      registrations.erase_and_dispose(registrations.iterator_to(registration),
                                      std::default_delete<Registration>());
    }
  }

  static void OnThreadExit(void* /*owners*/) {
    const std::lock_guard lock(Get().mutex);
    Get().RemoveFromThisThread([](const Registration&) { return true; });
  }

  // The other threads' registrations are leaked.
  void RepairChild(bool was_being_changed) {
    for (Schedule*& schedule : running_by_signal) {
      if (schedule != nullptr) std::exchange(schedule, nullptr)->running = false;
    }
    if (!was_being_changed) {
      for (Registration& registration : registrations) registration.thread.DisownSources();
    }
    internal::Abandon(registrations);
    for (Registration* own = this_threads_registrations; own != nullptr;
         own = own->next_of_thread) {
      own->thread.ResetAfterFork();
      internal::Abandon<boost::intrusive::list_base_hook<>>(*own);
      registrations.push_back(*own);
    }
  }

  std::array<Schedule*, NSIG> running_by_signal{};
  boost::intrusive::list<Registration> registrations;
  std::mt19937 random{static_cast<uint32_t>(internal::MonotonicTime().count())};
  internal::ThreadExitHook exit_hook{OnThreadExit};
  QuickMutex mutex{internal::LockRank::kInterrupter,
                   [this](bool was_held) { RepairChild(was_held); }};
};

// Tries the clock on the calling thread, so that Start fails rather than every thread.
Result<Clock> ChooseClock(const InterruptOptions& options) {
  constexpr uint32_t kSlowestKernelTickHz = 100;
  const internal::InterruptSource::Schedule never{internal::OsThread::This(), options.signal,
                                                  std::chrono::hours(1), std::chrono::hours(1)};
  if (options.clock == Clock::kTaskClock ||
      (options.clock == Clock::kCpu && options.hz > kSlowestKernelTickHz)) {
    const auto task_clock = internal::MakeTaskClock(never);
    if (task_clock.ok()) return Clock::kTaskClock;
    if (options.clock == Clock::kTaskClock) return task_clock.error();
  }
  const Clock clock = options.clock == Clock::kWall ? Clock::kWall : Clock::kCpuTimer;
  if (const auto timer = internal::MakeTimer(clock, never); !timer.ok()) return timer.error();
  return clock;
}

}  // namespace

struct ThreadInterrupter::State : Schedule {
  SignalOwners& shared = SignalOwners::Get();
};

ThreadInterrupter::ThreadInterrupter() : state_(std::make_unique<State>()) {}

ThreadInterrupter::~ThreadInterrupter() {
  Stop();
  const std::lock_guard lock(state_->shared.mutex);
  for (Registration& registration : state_->shared.registrations) {
    if (registration.owner == state_.get()) registration.owner = nullptr;
  }
}

Status ThreadInterrupter::RegisterThisThread(InterruptListener& listener) {
  SignalOwners& shared = state_->shared;
  const std::lock_guard lock(shared.mutex);
  shared.RemoveFromThisThread([](const Registration& old) { return old.owner == nullptr; });
  if (FindOnThisThread([this](const Registration& old) { return old.owner == state_.get(); }) !=
      nullptr) {
    return Error{ErrorCode::kWrongState, "this thread is already registered"};
  }
  if (Status watched = shared.exit_hook.SetForThisThread(&shared); !watched.ok()) return watched;
  if (Status provided = internal::ProvideSignalStack(); !provided.ok()) return provided;

  auto* registration = new Registration(*state_, listener);
  shared.registrations.push_back(*registration);
  registration->next_of_thread = this_threads_registrations.load();
  this_threads_registrations = registration;
  shared.Update(*registration);
  return {};
}

void ThreadInterrupter::UnregisterThisThread() {
  const std::lock_guard lock(state_->shared.mutex);
  state_->shared.RemoveFromThisThread(
      [this](const Registration& registration) { return registration.owner == state_.get(); });
}

Status ThreadInterrupter::SetEnabled(ThreadId thread, bool enabled) {
  const std::lock_guard lock(state_->shared.mutex);
  for (Registration& registration : state_->shared.registrations) {
    if (registration.owner != state_.get() || registration.thread.id() != thread) continue;
    registration.enabled = enabled;
    state_->shared.Update(registration);
    return {};
  }
  return Error{ErrorCode::kNotFound,
               "thread " + std::to_string(Raw(thread)) + " is not registered"};
}

Result<Clock> ThreadInterrupter::Start(const InterruptOptions& options) {
  if (Status valid = internal::CheckInterruptOptions(options); !valid.ok()) return valid.error();
  InterruptOptions chosen = options;
  if (chosen.signal == 0) chosen.signal = internal::kDefaultSignal;

  const std::lock_guard lock(state_->shared.mutex);
  for (const Schedule* schedule : state_->shared.running_by_signal) {
    if (schedule != nullptr &&
        (schedule == state_.get() || schedule->options.signal == chosen.signal)) {
      return Error{ErrorCode::kWrongState, "an interrupter is already running on signal " +
                                               std::to_string(schedule->options.signal)};
    }
  }
  const Status installed = internal::InstallInterruptHandler(chosen.signal, HandleSignal);
  if (!installed.ok()) return installed.error();
  Result<Clock> clock = ChooseClock(chosen);
  if (!clock.ok()) return clock;

  chosen.clock = clock.value();
  state_->shared.running_by_signal[static_cast<size_t>(chosen.signal)] = state_.get();
  static_cast<Schedule&>(*state_) = {true, chosen, options.clock == Clock::kCpu};
  state_->shared.UpdateAll(*state_);
  return clock;
}

void ThreadInterrupter::Stop() {
  const std::lock_guard lock(state_->shared.mutex);
  state_->running = false;
  std::ranges::replace(state_->shared.running_by_signal, state_.get(), nullptr);
  state_->shared.UpdateAll(*state_);
}

}  // namespace vmp
