#pragma once

#include <chrono>

namespace vmp::internal {

// Spares most interrupts of the task clock the system call that reads the thread's CPU clock.
// Async-signal-safe, and for one thread.
//
// That clock fires after a period of CPU time, and a thread cannot use more CPU time than has
// passed. So if just one period has passed since the last interrupt, the thread has used one.
class TaskClockEstimate {
 public:
  using nanoseconds = std::chrono::nanoseconds;

  TaskClockEstimate() = default;
  explicit TaskClockEstimate(nanoseconds period) : period_(period) {}

  // Call this at each interrupt. It returns the thread's CPU time.
  nanoseconds AtInterrupt(nanoseconds wall_time, const auto& read_cpu_clock) {
    const bool is_on_time = std::chrono::abs(wall_time - last_wall_time_ - period_) < period_ / 8;
    last_wall_time_ = wall_time;
    if (is_on_time && estimates_left_ > 0) {
      --estimates_left_;
      return cpu_time_ += period_;
    }
    estimates_left_ = kMostInARow;
    return cpu_time_ = read_cpu_clock();
  }

 private:
  // The two clocks drift apart while a hypervisor has taken the CPU away.
  static constexpr int kMostInARow = 7;

  nanoseconds period_{};
  nanoseconds last_wall_time_{};
  nanoseconds cpu_time_{};
  int estimates_left_ = 0;
};

}  // namespace vmp::internal
