// The little that the code map needs from the operating system.
#pragma once

#include <boost/intrusive/list_hook.hpp>
#include <cstdint>
#include <functional>
#include <mutex>

#include "codemap/address.h"
#include "codemap/internal/own_work.h"

namespace vmp::internal {

// Not zero, different for each live thread, and unchanged in the child of a fork.
// Async-signal-safe.
uintptr_t ThisThreadToken();

// Pages that take no memory until they are touched. Throws std::bad_alloc.
Address MapZeros(size_t size);
void UnmapZeros(AddressRange pages);

// A mutex that is held across every fork, so that the child finds it free and what it guards whole.
// Its holder is doing own work, so no allocation sample is ever taken under one.
class ForkSafeMutex : public boost::intrusive::list_base_hook<> {
 public:
  // The project's lock order: a thread that holds one of these takes only later ones.
  enum class Rank : uint8_t { kProfiler, kCollector, kInterrupter, kNativeModules, kCodeMap };

  // `repair_child` runs in the child with the mutex held, later ranks first. Neither construct nor
  // destroy a ForkSafeMutex while holding another.
  explicit ForkSafeMutex(Rank rank, std::function<void()> repair_child = [] {});
  ~ForkSafeMutex();

  void lock() {
    ++hook_support::own_work_depth;
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    --hook_support::own_work_depth;
  }

 private:
  friend class ForkSafeMutexes;

  std::mutex mutex_;
  Rank rank_;
  std::function<void()> repair_child_;
};

}  // namespace vmp::internal
