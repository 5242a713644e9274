#pragma once

#include <random>

#include "vm_profiler/os/system_windows.h"
#include "vm_profiler/os/threads.h"

namespace vmp::internal {

// Says when a sampler's next round of its threads is due. Times are monotonic.
class Rounds {
 public:
  explicit Rounds(nanoseconds period = nanoseconds(1))
      : period_(period), next_at_(MonotonicTime() + Gap()) {}

  nanoseconds period() const { return period_; }
  nanoseconds next_at() const { return next_at_; }

  // A round that takes long is followed by as long a rest, so the rate drops and the weights grow.
  static nanoseconds EndOfRest(nanoseconds round_began) {
    const nanoseconds now = MonotonicTime();
    return now + std::min(now - round_began, kLongestRest);
  }

  void EndRound(nanoseconds began) {
    const nanoseconds scheduled = std::max(next_at_, began - period_ / 2) + Gap();
    next_at_ = std::max(scheduled, EndOfRest(began));
  }

 private:
  static constexpr nanoseconds kLongestRest = std::chrono::milliseconds(20);

  // Uneven gaps keep the samples out of step with anything periodic in the program.
  nanoseconds Gap() {
    return nanoseconds(
        std::uniform_int_distribution(period_.count() * 3 / 4, period_.count() * 5 / 4)(random_));
  }

  std::minstd_rand random_{static_cast<uint32_t>(MonotonicTime().count())};
  nanoseconds period_;
  nanoseconds next_at_;
};

// Sleeps for less than the system's tick, without speeding that up for the whole machine as
// timeBeginPeriod would.
class PreciseTimer {
 public:
  static Result<PreciseTimer> Create();

  // Returns early if `wake`, which may be null, is signalled.
  void SleepUntil(nanoseconds time, HANDLE wake = nullptr) const;

 private:
  explicit PreciseTimer(Handle timer) : timer_(std::move(timer)) {}

  Handle timer_;
};

}  // namespace vmp::internal
