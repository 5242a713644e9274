#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "vm_profiler/os/threads.h"
#include "vm_profiler/profile/recording.h"
#include "vm_profiler/profiler.h"
#include "vm_profiler/sources/sample_ring.h"

namespace vmp::internal {

// All that passes from a sample source to the collector for one thread: its samples, and an account
// of the interrupts and the time that gave none. Everything but the constructor is
// async-signal-safe.
//
// Invariant: the source produces, and the collector consumes. They share only the ring and the
// atomic counters.
class SampleQueue {
 public:
  SampleQueue(const ProfilerOptions& options, Doorbell& collector)
      : ring_(options.buffer_bytes, options.max_depth), collector_(collector) {}

  SampleRing& ring() { return ring_; }
  void WakeCollector() { collector_.Ring(); }

  // A source counts each interrupt first. It then pushes a sample, or counts that as lost.
  void CountInterrupt() { ++interrupts_; }
  void CountLostToOverload(nanoseconds weight) {
    ++lost_to_overload_;
    AddStacklessTime(Stackless::kLost, weight);
  }
  void CountLostToFullBuffer(nanoseconds weight) {
    ++lost_to_full_buffer_;
    AddStacklessTime(Stackless::kLost, weight);
  }
  void AddStacklessTime(Stackless reason, nanoseconds time) {
    stackless_time_[Raw(reason)] += time.count();
  }

  // The rest is for the collector. Each Take gives what has been added since the last.
  bool has_nothing_to_take() const {
    return interrupts_ == 0 && lost_to_full_buffer_ == 0 && lost_to_overload_ == 0 &&
           std::ranges::all_of(stackless_time_, [](const auto& time) { return time == 0; });
  }
  nanoseconds TakeStacklessTime(Stackless reason) {
    return nanoseconds(stackless_time_[Raw(reason)].exchange(0));
  }
  Profile::Counts TakeCounts() {
    return {interrupts_.exchange(0), lost_to_full_buffer_.exchange(0),
            lost_to_overload_.exchange(0)};
  }

 private:
  SampleRing ring_;
  Doorbell& collector_;
  std::array<std::atomic<int64_t>, kStacklessCount> stackless_time_{};
  std::atomic<uint64_t> interrupts_{0};
  std::atomic<uint64_t> lost_to_full_buffer_{0};
  std::atomic<uint64_t> lost_to_overload_{0};
};

}  // namespace vmp::internal
