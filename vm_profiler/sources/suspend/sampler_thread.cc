#include "vm_profiler/sources/suspend/sampler_thread.h"

#include <algorithm>

#include "vm_profiler/os/mapping.h"

namespace vmp::internal {

Status SamplerThread::Start(Round round) {
  if (!timer_) {
    Result<PreciseTimer> timer = PreciseTimer::Create();
    if (!timer.ok()) return timer.error();
    for (Handle& event : wake_) {
      event.reset(CreateEventW(nullptr, FALSE, FALSE, nullptr));
      if (!event) return SystemError("cannot create an event");
    }
    constexpr size_t kLockInProcessBlock = 0x38;
    const Address process_block = ReadOwnWord(teb::This() + teb::kProcessBlock);
    process_lock_ = ReadOwnWord(process_block + kLockInProcessBlock).As<CRITICAL_SECTION>();
    round_ = std::move(round);
    timer_ = std::move(timer).value();
  }

  for (const Role role : {kEarlierGuard, kSampler, kLaterGuard}) {
    if (threads_[role] != nullptr) continue;
    HelperThread thread;
    Status started = role == kSampler ? thread.Start("vmp sampler", [this] { RunSampler(); })
                                      : thread.Start("vmp guard", [this, role] { RunGuard(role); });
    if (!started.ok()) return started;
    threads_[role] = reinterpret_cast<HANDLE>(Raw(thread.handle()));
  }
  return {};
}

void SamplerThread::Wake() { SetEvent(wake_[kSampler].get()); }

bool SamplerThread::IsOneOfOurs(ThreadId thread) const {
  return std::ranges::any_of(threads_, [thread](HANDLE ours) {
    return ours != nullptr && ThreadId{GetThreadId(ours)} == thread;
  });
}

void SamplerThread::RunSampler() {
  // A thread that it has suspended must not have to wait while the program's other threads run.
  SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_TIME_CRITICAL);
  for (;;) {
    WaitForSingleObject(wake_[kSampler].get(), INFINITE);
    is_idle_ = false;
    for (const Role guard : {kEarlierGuard, kLaterGuard}) SetEvent(wake_[guard].get());
    while (const std::optional<nanoseconds> next = round_()) {
      // NOLINTNEXTLINE(*-unchecked-optional-access): Start makes the timer before this thread.
      timer_->SleepUntil(*next, wake_[kSampler].get());
    }
    is_idle_ = true;
  }
}

// Resuming a thread that is only slow does nothing.
void SamplerThread::RunGuard(Role role) {
  constexpr DWORD kPatienceMs = 100;
  for (;;) {
    if (is_idle_) WaitForSingleObject(wake_[role].get(), INFINITE);
    const uint64_t before = suspension_edges_;
    Sleep(kPatienceMs);
    if (before % 2 == 1 && suspension_edges_ == before) ResumeThread(threads_[kSampler]);
  }
}

}  // namespace vmp::internal
