#include "vm_profiler/sample/thread_sampler.h"

#include "vm_profiler/sample/own_stack.h"

namespace vmp::internal {

nanoseconds ThreadSampler::CpuTimeWithin(nanoseconds weight) {
  if (weights_are_cpu_time_) return weight;
  const nanoseconds now = ThisThreadCpuTime();
  return std::min(weight, now - std::exchange(last_cpu_time_, now));
}

void ThreadSampler::TakeSample(const Context& context, nanoseconds weight) {
  ++interrupts_;
  const nanoseconds start = MonotonicTime();
  if (start < rest_until_) {
    ++lost_to_overload_;
    AddStacklessTime(Stackless::kLost, weight);
    return;
  }

  // The reader must outlast the push, so that the names outlast the collector's next pass.
  const CodeMap::Reader code(code_);
  const WalkResult walk = Walk(code, context, stacks_, frames_);
  const auto frames = std::span(frames_).first(walk.frame_count);
  if (!ring_.Push({.time = start,
                   .weight = weight.count(),
                   .cpu_time = CpuTimeWithin(weight),
                   .end = walk.end,
                   .complete = walk.complete},
                  frames, stacks_)) {
    CountDropped(weight);
  }
  if (ring_.is_half_full() || (!walk.complete && MetNewCode(frames))) collector_.Ring();

  // Leave the thread as much time as the sample took, or a deep stack at a high rate would stop it.
  // A walk can seem slow just because the thread was preempted, so the cost is capped by depth.
  constexpr nanoseconds kSlowestFrame{200};
  const nanoseconds end = MonotonicTime();
  rest_until_ = end + std::min(end - start, kSlowestFrame * static_cast<int64_t>(frames.size()));
}

}  // namespace vmp::internal
