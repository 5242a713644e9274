#pragma once

#include "vm_profiler/cli/record.h"

namespace vmp::cli {

// Says when --delay, --duration and --every call for something. The last two count from when the
// recording is first not paused.
class Schedule {
 public:
  using Seconds = RecordOptions::Seconds;
  struct Due {
    bool start = false;
    bool end_window = false;
    bool finish = false;
  };

  explicit Schedule(const RecordOptions& options) : options_(options) {}

  // Each thing is due only once.
  Due TakeDue(bool is_paused) {
    const Seconds now = Now();
    Due due{.start = now >= start_at_};
    if (due.start) start_at_ = kNever;
    if ((due.start || !is_paused) && !std::exchange(has_recorded_, true)) {
      stop_at_ = After(now, options_.duration);
      window_ends_at_ = After(now, options_.every);
    }
    due.finish = now >= stop_at_;
    if (due.finish) stop_at_ = window_ends_at_ = kNever;
    due.end_window = now >= window_ends_at_;
    while (window_ends_at_ <= now) window_ends_at_ += options_.every;
    return due;
  }

  Seconds TimeUntilNext() const { return std::min({start_at_, stop_at_, window_ends_at_}) - Now(); }

 private:
  static constexpr Seconds kNever = Seconds::max();

  static Seconds After(Seconds now, Seconds wait) {
    return wait > Seconds::zero() ? now + wait : kNever;
  }
  Seconds Now() const { return std::chrono::steady_clock::now() - began_; }

  const RecordOptions& options_;
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  Seconds start_at_ = After({}, options_.delay);
  Seconds stop_at_ = kNever;
  Seconds window_ends_at_ = kNever;
  bool has_recorded_ = false;
};

}  // namespace vmp::cli
