#pragma once

#include <vector>

#include "vm_profiler/discover/discovery.h"
#include "vm_profiler/sources/sample_queue.h"

namespace vmp::internal {

// Takes one thread's samples for one profile, while that thread is stopped: in its own signal
// handler, or on the thread that has suspended it.
class ThreadSampler {
 public:
  ThreadSampler(Discovery& discovery, ThreadId thread, SampleQueue& queue,
                const ProfilerOptions& options);

  // Async-signal-safe.
  void TakeSample(const Context& context, const ThreadStacks& stacks, nanoseconds weight,
                  bool is_kernel_time);

 private:
  // Returns how many frames it walked.
  size_t WalkAndPush(const Context& context, const ThreadStacks& stacks, SampleFacts facts);
  nanoseconds CpuTimeWithin(nanoseconds weight);

  Discovery& discovery_;
  const ThreadClock clock_;
  SampleQueue& queue_;
  const bool weights_are_cpu_time_;
  nanoseconds last_cpu_time_{};
  nanoseconds rest_until_{};

  // These are too large for the signal stack.
  std::vector<Frame> frames_;
  WalkRoom room_;
  StackCopy copy_;
  std::unique_ptr<std::array<uint8_t, kLargestStackCopy>> copy_buffer_;
};

}  // namespace vmp::internal
