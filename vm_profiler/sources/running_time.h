#pragma once

#include <algorithm>
#include <chrono>

namespace vmp::internal {

// Divides a thread's CPU time among samples that are taken by the wall clock, on a system whose CPU
// clocks move only in coarse ticks. Async-signal-safe.
//
// A sample that finds the thread at work stands for the time since the last. But the thread may
// only have been waiting for a CPU, so samples are not let get far ahead of its clock.
class RunningTime {
 public:
  using nanoseconds = std::chrono::nanoseconds;

  RunningTime() = default;
  RunningTime(nanoseconds clock, nanoseconds tick) : charged_until_(clock), slack_(2 * tick) {}

  // Returns the weight of a sample that comes `elapsed` after the last look at the thread. It is
  // zero if the thread has been charged all that it can have used.
  nanoseconds TakeSample(nanoseconds clock, nanoseconds elapsed) {
    const nanoseconds credit = clock + slack_ - charged_until_;
    const nanoseconds weight =
        credit >= std::min(elapsed, slack_ / 2) ? std::min(elapsed, credit) : nanoseconds(0);
    charged_until_ += weight;
    return weight;
  }

  // Returns the time that samples have fallen too far behind to claim. It must not go to whatever
  // is sampled next.
  nanoseconds TakeMissed(nanoseconds clock) { return TakeRest(clock - slack_); }

  // Returns all the time that no sample has claimed.
  nanoseconds TakeRest(nanoseconds clock) {
    const nanoseconds rest = std::max(clock - charged_until_, nanoseconds(0));
    charged_until_ += rest;
    return rest;
  }

 private:
  nanoseconds charged_until_{};
  nanoseconds slack_{};
};

}  // namespace vmp::internal
