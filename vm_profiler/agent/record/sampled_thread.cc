#include "vm_profiler/agent/record/sampled_thread.h"

#include <sys/mman.h>

#include "vm_profiler/agent/record/connection.h"
#include "vm_profiler/base/own_work_code.h"
#include "vm_profiler/chain/own_chains.h"

namespace vmp::cli::agent {
namespace {

using internal::KernelTicks;
using internal::MonotonicTime;
using internal::RawSyscall;
using internal::SampleEvent;
using internal::SignalRole;
using std::chrono::nanoseconds;

constinit std::array<std::atomic<SampledThread*>, 64> buckets{};

std::atomic<SampledThread*>& BucketOf(ThreadId thread) {
  return buckets[static_cast<size_t>(thread) % buckets.size()];
}

// The kernel's ids for the calling thread's clocks. The first two advance by whole ticks.
constexpr clockid_t kUserAndSystemClock = -4;
constexpr clockid_t kUserClock = -3;

nanoseconds Read(clockid_t clock) {
  timespec time{};
  RawSyscall(SYS_clock_gettime, clock, &time);
  return std::chrono::seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
}

nanoseconds SystemTime() {
  const nanoseconds both = Read(kUserAndSystemClock);
  return both - Read(kUserClock);
}

bool UsesWallClock() { return settings().clock == Clock::kWall; }
clockid_t ProfiledClock() { return UsesWallClock() ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID; }
nanoseconds Period() { return nanoseconds(std::chrono::seconds(1)) / settings().hz; }

}  // namespace

SampledThread* SampledThread::Claim(const AgentThread& thread) {
  std::atomic<SampledThread*>& bucket = BucketOf(thread.id);
  SampledThread* entry = bucket;
  for (ThreadId nobody{};
       entry != nullptr && !entry->id_.compare_exchange_strong(nobody, thread.id); nobody = {})
    entry = entry->next_;
  if (entry == nullptr) {
    void* memory = mmap(nullptr, sizeof(SampledThread), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    entry = new (memory) SampledThread;
    entry->id_ = thread.id;
    entry->next_ = bucket;
    while (!bucket.compare_exchange_weak(entry->next_, entry)) {
    }
  }
  entry->thread_ = &thread;
  entry->role_ = SignalRole::kStandby;
  entry->is_signalled_by_vmp_ = false;
  entry->next_sample_ = {};
  return entry;
}

SampledThread* SampledThread::Find(ThreadId thread) {
  SampledThread* entry = BucketOf(thread);
  while (entry != nullptr && entry->id_ != thread) entry = entry->next_;
  return entry;
}

void SampledThread::ForEach(void (*visit)(SampledThread&)) {
  for (const std::atomic<SampledThread*>& bucket : buckets) {
    for (SampledThread* entry = bucket; entry != nullptr; entry = entry->next_) visit(*entry);
  }
}

bool SampledThread::IsFromTimer(const siginfo_t& info) {
  return info.si_code == SI_TIMER && info.si_value.sival_ptr == &buckets;
}

void SampledThread::Release() {
  DeleteTimer();
  id_ = ThreadId{};
}

void SampledThread::Abandon() {
  timer_ = kNoTimer;
  id_ = ThreadId{};
}

void SampledThread::DeleteTimer() {
  if (const int timer = timer_.exchange(kNoTimer); timer != kNoTimer)
    RawSyscall(SYS_timer_delete, timer);
}

int SampledThread::SetRole(SignalRole role) {
  role_ = is_signalled_by_vmp_ ? SignalRole::kKernelTime : role;
  if (timer_ == kNoTimer) {
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = kSampleSignal;
    event.sigev_value.sival_ptr = &buckets;
    event._sigev_un._tid = static_cast<pid_t>(Raw(thread_->id));
    int timer = kNoTimer;
    if (const int64_t result = RawSyscall(SYS_timer_create, ProfiledClock(), &event, &timer))
      return static_cast<int>(-result);
    timer_ = timer;
  }
  if (role_ != SignalRole::kStandby) StartTimer();
  return 0;
}

void SampledThread::StartTimer() {
  // The clock's low bits are random enough for a first period. See TimeLedger.
  constexpr int64_t kLargePrime = 1'000'003;
  const nanoseconds first_period =
      nanoseconds(MonotonicTime().count() % kLargePrime * kLargePrime) % Period() + nanoseconds(1);
  ledger_ = internal::TimeLedger(Read(ProfiledClock()), first_period, Period());
  kernel_ticks_ = KernelTicks(SystemTime(), Period());
  last_cpu_time_ = Read(CLOCK_THREAD_CPUTIME_ID);
  const nanoseconds interval = UsesWallClock() ? Period() : KernelTicks::kTimerPeriod;
  const itimerspec times{internal::ToTimespec(interval),
                         internal::ToTimespec(std::min(first_period, interval))};
  RawSyscall(SYS_timer_settime, timer_.load(), 0, &times, 0);
}

void SampledThread::OnTimer(const void* ucontext) {
  using enum SampleEvent::Kind;
  const bool was_in_kernel = !UsesWallClock() && kernel_ticks_.OnSignal(SystemTime());
  const nanoseconds claim = was_in_kernel ? kernel_ticks_.TakeClaim() : nanoseconds(0);
  if (role_ == SignalRole::kEverything) {
    TakeSample(ucontext, was_in_kernel ? kKernel : kUser,
               ledger_.TakeAll(Read(ProfiledClock())).weight);
  } else {
    TakeSample(ucontext, kKernelTick, claim);
  }
}

// That signal comes at the full rate, but never for time in the kernel.
void SampledThread::OnSignalFromVmp(const void* ucontext) {
  is_signalled_by_vmp_ = true;
  if (std::exchange(role_, SignalRole::kKernelTime) == SignalRole::kStandby) StartTimer();
  TakeSample(ucontext, SampleEvent::Kind::kUser, Period());
}

nanoseconds SampledThread::TakeUnsampledTime() {
  if (role_ != SignalRole::kEverything || timer_ == kNoTimer) return {};
  const nanoseconds time = ledger_.TakeWholePeriods(Read(ProfiledClock()));
  return IsRecording() ? time + std::exchange(next_sample_.lost_weight, {}) : nanoseconds(0);
}

VMP_OWN_WORK void SampledThread::TakeSample(const void* ucontext, SampleEvent::Kind kind,
                                            nanoseconds weight) {
  if (weight.count() == 0 || !IsRecording()) return;
  const nanoseconds start = MonotonicTime();
  if (start < rest_until_) {
    ++next_sample_.lost.lost_to_overload;
    next_sample_.lost_weight += weight;
    return;
  }
  next_sample_.kind = kind;
  next_sample_.weight = next_sample_.cpu_time = weight;
  if (UsesWallClock()) {
    const nanoseconds now = Read(CLOCK_THREAD_CPUTIME_ID);
    next_sample_.cpu_time = std::min(weight, now - std::exchange(last_cpu_time_, now));
  }
  const bool has_chains = internal::own_chains::Exist();
  const nanoseconds cpu_time_at_start = has_chains ? Read(CLOCK_THREAD_CPUTIME_ID) : nanoseconds(0);
  const ThreadStacks& stacks = thread_->stacks();
  const std::span labels = std::span(labels_).first(internal::PackLabels(stacks, labels_));
  const std::optional<size_t> size =
      TrySendSample(thread_->id, next_sample_,
                    {ContextFromSignal(ucontext), stacks, thread_->thread_pointer, labels});
  if (size) {
    next_sample_ = {};
  } else {
    ++next_sample_.lost.lost_to_full_buffer;
    next_sample_.lost_weight += weight;
  }

  // Leave the thread as much time as the sample took, or a deep stack at a high rate would stop it.
  // A copy can seem slow just because the thread was preempted, so the cost is capped by size.
  // Size says little of what a frame chain costs, so there the cap is the CPU time that it took.
  const nanoseconds end = MonotonicTime();
  if (end - start <= Period() / 2) return;
  const nanoseconds cost =
      std::min(end - start, has_chains ? Read(CLOCK_THREAD_CPUTIME_ID) - cpu_time_at_start
                                       : nanoseconds(size.value_or(0) / 2));
  if (cost > Period() / 2) rest_until_ = end + cost;
}

}  // namespace vmp::cli::agent
