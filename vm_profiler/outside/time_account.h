#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>

namespace vmp::internal {

// How much time one thread has used, and how much of that its samples stand for. Whatever is left
// over has to show in the profile too, as time with no stack.
class TimeAccount {
 public:
  using nanoseconds = std::chrono::nanoseconds;

  // The time used comes either from the thread's moves on and off CPUs, or from a clock. A clock's
  // first reading only sets the start.
  void SwitchIn(nanoseconds now, uint32_t cpu) {
    on_cpu_since_ = now;
    cpus_ |= uint64_t{1} << cpu % 64;
  }
  void SwitchOut(nanoseconds now) {
    Advance(now);
    on_cpu_since_.reset();
  }
  bool is_on_cpu() const { return on_cpu_since_.has_value(); }
  void ReadClock(nanoseconds reading) {
    balance_ += std::max(reading - last_reading_.value_or(reading), nanoseconds(0));
    last_reading_ = reading;
  }
  void Advance(nanoseconds now) {
    if (on_cpu_since_ && now > *on_cpu_since_) balance_ += now - std::exchange(*on_cpu_since_, now);
  }

  // Forgets the time up to now, and that up to the clock's next reading.
  void Restart(nanoseconds now) {
    Advance(now);
    balance_ = {};
    last_reading_.reset();
  }

  void Charge(nanoseconds weight) { balance_ -= weight; }
  nanoseconds uncharged() const { return std::max(balance_, nanoseconds(0)); }
  // Charges all that is uncharged except for `kept`, and returns how much that was.
  nanoseconds TakeAllBut(nanoseconds kept) {
    const nanoseconds taken = std::max(balance_ - kept, nanoseconds(0));
    balance_ -= taken;
    return taken;
  }

  // Each CPU counts its own period, so this much may yet be sampled.
  nanoseconds TimeUnderWay(nanoseconds period) const {
    return period * std::max(std::popcount(cpus_), 1);
  }

 private:
  nanoseconds balance_{};
  std::optional<nanoseconds> on_cpu_since_;
  std::optional<nanoseconds> last_reading_;
  uint64_t cpus_ = 0;
};

}  // namespace vmp::internal
