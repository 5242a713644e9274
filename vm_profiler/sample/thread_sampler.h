#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "vm_profiler/platform/threads.h"
#include "vm_profiler/profiler.h"
#include "vm_profiler/sample/sample_ring.h"

namespace vmp::internal {

// Why some of a thread's time has no stack.
enum class Stackless : uint8_t { kKernel, kUnsampled, kLost };
inline constexpr size_t kStacklessCount = 3;

// Takes one thread's samples for one profile.
//
// Invariant: the thread's handler produces, and the collector consumes. They share only the ring
// and the atomic counters.
class ThreadSampler {
 public:
  ThreadSampler(const CodeMap& code, const ThreadStacks& stacks, Doorbell& collector,
                const ProfilerOptions& options)
      : code_(code),
        stacks_(stacks),
        collector_(collector),
        weights_are_cpu_time_(options.clock != Clock::kWall),
        frames_(options.max_depth),
        ring_(options.buffer_bytes, options.max_depth) {}

  // In the thread's signal handler.
  void TakeSample(const Context& context, nanoseconds weight);
  // Async-signal-safe, from any thread.
  void AddStacklessTime(Stackless reason, nanoseconds time) {
    stackless_time_[Raw(reason)] += time.count();
  }
  void CountDropped(nanoseconds weight) {
    ++lost_to_full_buffer_;
    AddStacklessTime(Stackless::kLost, weight);
  }

  // For the collector.
  SampleRing& ring() { return ring_; }
  // Whether it has no count and no time to take.
  bool is_quiet() const {
    return interrupts_ == 0 && lost_to_full_buffer_ == 0 && lost_to_overload_ == 0 &&
           std::ranges::all_of(stackless_time_, [](const auto& time) { return time == 0; });
  }
  nanoseconds TakeStacklessTime(Stackless reason) {
    return nanoseconds(stackless_time_[Raw(reason)].exchange(0));
  }
  // Since the last call. An interrupt is counted before its sample or its loss.
  Profile::Counts TakeCounts() {
    return {interrupts_.exchange(0), lost_to_full_buffer_.exchange(0),
            lost_to_overload_.exchange(0)};
  }

 private:
  nanoseconds CpuTimeWithin(nanoseconds weight);

  const CodeMap& code_;
  const ThreadStacks& stacks_;
  Doorbell& collector_;
  bool weights_are_cpu_time_;
  nanoseconds last_cpu_time_{};
  std::vector<Frame> frames_;
  nanoseconds rest_until_{};

  SampleRing ring_;
  std::array<std::atomic<int64_t>, kStacklessCount> stackless_time_{};
  std::atomic<uint64_t> interrupts_{0};
  std::atomic<uint64_t> lost_to_full_buffer_{0};
  std::atomic<uint64_t> lost_to_overload_{0};
};

}  // namespace vmp::internal
