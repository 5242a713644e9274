#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <boost/intrusive/list.hpp>

#include "codemap/internal/process.h"

[[gnu::tls_model(
    "initial-exec")]] constinit thread_local uint32_t vmp::hook_support::own_work_depth = 0;

namespace vmp::internal {

uintptr_t ThisThreadToken() { return static_cast<uintptr_t>(pthread_self()); }

Address MapZeros(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  return Address::Of(pages);
}

void UnmapZeros(AddressRange pages) { munmap(pages.start.As<void>(), pages.size); }

// Every ForkSafeMutex, in lock order.
class ForkSafeMutexes {
 public:
  static ForkSafeMutexes& Get() {
    // Never destroyed, since a program may fork while it exits.
    static auto* const instance = new ForkSafeMutexes;
    return *instance;
  }

  void Add(ForkSafeMutex& mutex) {
    const std::lock_guard lock(list_mutex_);
    const auto later = std::ranges::find_if(
        list_, [&mutex](const ForkSafeMutex& other) { return other.rank_ > mutex.rank_; });
    list_.insert(later, mutex);
  }

  void Remove(ForkSafeMutex& mutex) {
    const std::lock_guard lock(list_mutex_);
    list_.erase(list_.iterator_to(mutex));
  }

 private:
  ForkSafeMutexes() {
    pthread_atfork([] { Get().LockAll(); }, [] { Get().UnlockAll(/*in_child=*/false); },
                   [] { Get().UnlockAll(/*in_child=*/true); });
  }

  void LockAll() {
    list_mutex_.lock();
    for (ForkSafeMutex& mutex : list_) mutex.lock();
  }

  void UnlockAll(bool in_child) {
    for (auto next = list_.end(); next != list_.begin();) {
      ForkSafeMutex& mutex = *--next;
      if (in_child) mutex.repair_child_();
      mutex.unlock();
    }
    list_mutex_.unlock();
  }

  std::mutex list_mutex_;
  boost::intrusive::list<ForkSafeMutex> list_;
};

ForkSafeMutex::ForkSafeMutex(Rank rank, std::function<void()> repair_child)
    : rank_(rank), repair_child_(std::move(repair_child)) {
  ForkSafeMutexes::Get().Add(*this);
}

ForkSafeMutex::~ForkSafeMutex() { ForkSafeMutexes::Get().Remove(*this); }

}  // namespace vmp::internal
