#pragma once

#include <algorithm>
#include <chrono>

namespace vmp::internal {

// Divides a thread's time among its interrupts, as their weights. Async-signal-safe.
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

  // Charges all of the time since the last interrupt, rounded to whole periods, to this one. That
  // suits a timer, whose signal may be late but still arrives in the code that used the time.
  Share TakeAll(nanoseconds now) { return {TakeWholePeriods(now + period_ / 2), {}}; }

  // Charges at most one period to this interrupt, and returns further whole periods as unseen. That
  // suits the task clock, which skips the periods that end in the kernel: the interrupted code did
  // not use that time.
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
