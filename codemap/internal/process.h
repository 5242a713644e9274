// The little that the code map needs from the operating system.
#pragma once

#include <boost/intrusive/list_hook.hpp>
#include <cstdint>
#include <functional>
#include <mutex>

namespace vmp::internal {

// Not zero, different for each live thread, and unchanged in the child of a fork.
// Async-signal-safe.
uintptr_t ThisThreadToken();

// A mutex that is held across every fork, so that the child finds it free and what it guards whole.
class ForkSafeMutex : public std::mutex, public boost::intrusive::list_base_hook<> {
 public:
  // The project's lock order: a thread that holds one of these takes only later ones.
  enum class Rank : uint8_t { kProfiler, kCollector, kInterrupter, kNativeModules, kCodeMap };

  // `repair_child` runs in the child with the mutex held, later ranks first. Neither construct nor
  // destroy a ForkSafeMutex while holding another.
  explicit ForkSafeMutex(Rank rank, std::function<void()> repair_child = [] {});
  ~ForkSafeMutex();

 private:
  friend class ForkSafeMutexes;

  Rank rank_;
  std::function<void()> repair_child_;
};

}  // namespace vmp::internal
