#pragma once

#include <atomic>

namespace vmp::internal {

// Is called with +1 as a thread enters the code map's own code, and with -1 as it leaves. A host
// can then tell the memory that the code map allocates from its own.
using ActivityObserver = void (*)(int change);
inline constinit std::atomic<ActivityObserver> activity_observer{nullptr};

// Reports its own lifetime to the observer, if there is one.
class ScopedActivity {
 public:
  ScopedActivity() {
    if (observer_ != nullptr) observer_(+1);
  }
  ScopedActivity(const ScopedActivity&) = delete;
  ScopedActivity& operator=(const ScopedActivity&) = delete;
  ~ScopedActivity() {
    if (observer_ != nullptr) observer_(-1);
  }

 private:
  // Read once, so that an observer that arrives meanwhile is not told of the leaving alone.
  const ActivityObserver observer_ = activity_observer.load(std::memory_order_relaxed);
};

}  // namespace vmp::internal
