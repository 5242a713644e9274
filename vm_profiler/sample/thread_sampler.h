#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "vm_profiler/platform/threads.h"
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
                size_t buffer_bytes, size_t max_depth)
      : code_(code),
        stacks_(stacks),
        collector_(collector),
        frames_(max_depth),
        ring_(buffer_bytes, max_depth) {}

  // In the thread's signal handler.
  void TakeSample(const Context& context, nanoseconds weight);
  // Async-signal-safe, from any thread.
  void AddStacklessTime(Stackless reason, nanoseconds time) {
    stackless_time_[Raw(reason)] += time.count();
  }

  // For the collector.
  SampleRing& ring() { return ring_; }
  nanoseconds TakeStacklessTime(Stackless reason) {
    return nanoseconds(stackless_time_[Raw(reason)].exchange(0));
  }
  Profile::Counts counts() const { return {interrupts_, lost_to_full_buffer_, lost_to_overload_}; }

 private:
  const CodeMap& code_;
  const ThreadStacks& stacks_;
  Doorbell& collector_;
  std::vector<Frame> frames_;
  nanoseconds rest_until_{};

  SampleRing ring_;
  std::array<std::atomic<int64_t>, kStacklessCount> stackless_time_{};
  std::atomic<uint64_t> interrupts_{0};
  std::atomic<uint64_t> lost_to_full_buffer_{0};
  std::atomic<uint64_t> lost_to_overload_{0};
};

}  // namespace vmp::internal
