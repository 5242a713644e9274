#pragma once

#include <algorithm>
#include <chrono>

namespace vmp::internal {

// Shares out a thread's time among its interrupts. Async-signal-safe.
//
// The first interrupt comes after a random part of a period, yet weighs a whole one. That way a
// thread shorter than the period is, on average, charged just what it used.
class TimeLedger {
 public:
  using nanoseconds = std::chrono::nanoseconds;

  struct Share {
    nanoseconds weight;
    nanoseconds unseen;
  };

  TimeLedger() = default;
  TimeLedger(nanoseconds now, nanoseconds first_period, nanoseconds period)
      : period_(period), charged_until_(now + first_period - period) {}

  // For a timer, whose late signal still comes from the code that used the time.
  Share TakeAll(nanoseconds now) { return {TakeWholePeriods(now + period_ / 2), {}}; }

  // For a source that skips the periods which end in the kernel. Those are not this code's.
  Share TakeOnePeriod(nanoseconds now) {
    const nanoseconds weight = std::clamp(now - charged_until_, nanoseconds(0), period_);
    charged_until_ += weight;
    return {weight, TakeWholePeriods(now)};
  }

  nanoseconds TakeWholePeriods(nanoseconds now) {
    const nanoseconds taken = std::max(now - charged_until_, nanoseconds(0)) / period_ * period_;
    charged_until_ += taken;
    return taken;
  }

 private:
  nanoseconds period_{1};
  nanoseconds charged_until_{};
};

}  // namespace vmp::internal
