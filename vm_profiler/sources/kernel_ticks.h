#pragma once

#include <chrono>
#include <utility>

namespace vmp::internal {

// Finds the code that is to blame for a thread's time in the kernel, with no privileges.
//
// The kernel looks at CPU timers in its tick, and also counts the tick as user or system time. If
// the tick fell in a system call or a page fault, the timer's signal is delivered as that returns,
// without cutting it short. So a timer that is due at every tick, and a rise in the thread's system
// time since its last signal, mean that the interrupted code has just come back from the kernel.
// Async-signal-safe.
class KernelTicks {
 public:
  using nanoseconds = std::chrono::nanoseconds;

  // No kernel ticks more often than this.
  static constexpr nanoseconds kTimerPeriod = std::chrono::milliseconds(1);

  KernelTicks() = default;
  KernelTicks(nanoseconds system_time, nanoseconds sampling_period)
      : system_time_(system_time), sampling_period_(sampling_period) {}

  // Call this at each of the timer's signals. Returns whether its tick fell in the kernel.
  bool OnSignal(nanoseconds system_time) {
    const nanoseconds rise = system_time - std::exchange(system_time_, system_time);
    if (rise <= nanoseconds(0)) return false;
    unclaimed_ += rise;
    return true;
  }

  // Call this after a tick in the kernel. Returns the time to charge to the interrupted code, which
  // is zero until a sample's worth has built up.
  nanoseconds TakeClaim() {
    return unclaimed_ >= sampling_period_ ? std::exchange(unclaimed_, {}) : nanoseconds(0);
  }

 private:
  nanoseconds system_time_{};
  nanoseconds sampling_period_{};
  nanoseconds unclaimed_{};
};

}  // namespace vmp::internal
