#include <pthread.h>

#include <chrono>
#include <thread>

#include "codemap/os/fork.h"

namespace vmp::internal {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr Clock::duration kLongestWaitForMutex = 10ms;
constexpr Clock::duration kLongestWaitForLoader = 1s;

// Invariant: a fork counts itself before it looks for holders, and a thread makes itself a holder
// before it looks for forks. So one of the two sees the other.
constinit std::atomic<int> forks_under_way{0};
constinit std::atomic<int> loader_calls{0};
// Until then, a fork keeps threads from taking a mutex. All of them share the one deadline, so a
// host that makes many calls under the lock that the fork waits for is held up only once.
constinit std::atomic<Clock::time_point> mutexes_closed_until{};
constinit std::atomic<Clock::time_point> loader_closed_until{};
// A thread that a fork is waiting for must not wait for the fork, and nor must the one that forks.
[[gnu::tls_model("initial-exec")]] constinit thread_local int holds_of_this_thread = 0;

bool MustWaitForFork(const std::atomic<Clock::time_point>& closed_until) {
  return forks_under_way > 0 && holds_of_this_thread == 0 && Clock::now() < closed_until.load();
}

// A sleep is a cancellation point, which taking a mutex must not be.
void SleepWhile(const auto& condition) {
  if (!condition()) return;
  int was = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &was);
  do {
    std::this_thread::sleep_for(50us);
  } while (condition());
  pthread_setcancelstate(was, nullptr);
}

}  // namespace

// Invariant: each change to the list is one store, so the child can always go through it.
class ForkHandlers {
 public:
  static void Add(ForkAwareMutex& mutex) {
    const std::lock_guard lock(list_mutex_);
    mutex.next_ = first_.load();
    first_ = &mutex;
  }

  static void Remove(ForkAwareMutex& mutex) {
    const std::lock_guard lock(list_mutex_);
    std::atomic<ForkAwareMutex*>* link = &first_;
    while (*link != &mutex) link = &link->load()->next_;
    *link = mutex.next_.load();
  }

  static void Prepare() {
    ++holds_of_this_thread;
    const Clock::time_point loader_deadline = Clock::now() + kLongestWaitForLoader;
    loader_closed_until = loader_deadline + kLongestWaitForLoader;
    mutexes_closed_until = Clock::time_point();
    ++forks_under_way;
    SleepWhile([&] { return loader_calls > 0 && Clock::now() < loader_deadline; });

    const Clock::time_point deadline = Clock::now() + kLongestWaitForMutex;
    mutexes_closed_until = deadline + kLongestWaitForMutex;
    SleepWhile([&] { return IsAnyQuickMutexHeld() && Clock::now() < deadline; });
    mutexes_closed_until = Clock::now() + kLongestWaitForMutex;
  }

  static void ResumeParent() {
    --forks_under_way;
    --holds_of_this_thread;
  }

  static void ResumeChild() {
    forks_under_way = loader_calls = 0;
    --holds_of_this_thread;
    Abandon(list_mutex_);
    for (ForkAwareMutex* mutex = first_; mutex != nullptr; mutex = mutex->next_) {
      if (mutex->mutex_.try_lock()) {
        mutex->mutex_.unlock();
      } else {
        Abandon(mutex->mutex_);  // No thread but its holder may unlock it.
      }
      const bool was_held = mutex->is_held_.exchange(false);
      if (mutex->repair_child_) mutex->repair_child_(was_held);
    }
  }

 private:
  static bool IsAnyQuickMutexHeld() {
    const std::lock_guard lock(list_mutex_);
    for (ForkAwareMutex* mutex = first_; mutex != nullptr; mutex = mutex->next_) {
      if (mutex->holders_ == ForkAwareMutex::Holders::kSlow) continue;
      if (!mutex->mutex_.try_lock()) return true;
      mutex->mutex_.unlock();
    }
    return false;
  }

  static inline constinit std::mutex list_mutex_;  // Its holder waits for nothing.
  static inline constinit std::atomic<ForkAwareMutex*> first_{nullptr};
};

namespace {

// Registering later could wait for a fork, which may itself be waiting for our caller.
[[gnu::constructor(101)]] void RegisterForkHandlers() {
  pthread_atfork(ForkHandlers::Prepare, ForkHandlers::ResumeParent, ForkHandlers::ResumeChild);
}

}  // namespace

ForkAwareMutex::ForkAwareMutex(Holders holders, RepairChild repair_child)
    : holders_(holders), repair_child_(std::move(repair_child)) {
  ForkHandlers::Add(*this);
}

ForkAwareMutex::~ForkAwareMutex() { ForkHandlers::Remove(*this); }

void ForkAwareMutex::lock() {
  mutex_.lock();
  if (holders_ == Holders::kQuick) {
    while (MustWaitForFork(mutexes_closed_until)) {
      mutex_.unlock();
      SleepWhile([] { return MustWaitForFork(mutexes_closed_until); });
      mutex_.lock();
    }
    ++holds_of_this_thread;
  }
  is_held_.store(true, std::memory_order_relaxed);
  // A fork sees this thread's memory much as a signal handler would.
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

void ForkAwareMutex::unlock() {
  is_held_.store(false, std::memory_order_release);
  if (holders_ == Holders::kQuick) --holds_of_this_thread;
  mutex_.unlock();
}

ScopedLoaderCall::ScopedLoaderCall() {
  ++loader_calls;
  while (MustWaitForFork(loader_closed_until)) {
    --loader_calls;
    SleepWhile([] { return MustWaitForFork(loader_closed_until); });
    ++loader_calls;
  }
}

ScopedLoaderCall::~ScopedLoaderCall() { --loader_calls; }

bool IsForkUnderWay() { return forks_under_way > 0; }

}  // namespace vmp::internal
