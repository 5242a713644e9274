#include "vm_profiler/sources/thread_sampler.h"

#include "vm_profiler/chain/own_chains.h"
#include "vm_profiler/sources/own_stack.h"
#include "vm_profiler/target/local_target.h"
#include "vm_profiler/walk/chain_merger.h"

namespace vmp::internal {

ThreadSampler::ThreadSampler(Discovery& discovery, ThreadId thread, SampleQueue& queue,
                             const ProfilerOptions& options)
    : discovery_(discovery),
      clock_(thread),
      queue_(queue),
      weights_are_cpu_time_(options.clock != Clock::kWall),
      frames_(options.max_depth),
      copy_buffer_(std::make_unique_for_overwrite<std::array<uint8_t, kLargestStackCopy>>()) {}

nanoseconds ThreadSampler::CpuTimeWithin(nanoseconds weight) {
  if (weights_are_cpu_time_) return weight;
  const nanoseconds now = clock_.Read();
  // A clock may move in ticks that are longer than a sample, so up to a tick is left for the next.
  const nanoseconds within = std::min(weight, now - last_cpu_time_);
  last_cpu_time_ = std::max(last_cpu_time_ + within, now - ThreadClock::kTick);
  return within;
}

void ThreadSampler::TakeSample(const Context& context, const ThreadStacks& stacks,
                               nanoseconds weight, bool is_kernel_time) {
  queue_.CountInterrupt();
  const nanoseconds start = MonotonicTime();
  if (start < rest_until_) {
    queue_.CountLostToOverload(weight);
    return;
  }
  const nanoseconds cpu_time_at_start = own_chains::Exist() ? ThisThreadCpuTime() : nanoseconds(0);
  const size_t frame_count = WalkAndPush(context, stacks,
                                         {.time = start,
                                          .weight = weight,
                                          .cpu_time = CpuTimeWithin(weight),
                                          .is_kernel_time = is_kernel_time});

  // Leave the thread as much time as the sample took, or a deep stack at a high rate would stop it.
  // A walk can seem slow just because the thread was preempted, so the cost is capped by depth.
  // Depth says little of what a frame chain costs, so there the cap is the CPU time that it took.
  constexpr nanoseconds kSlowestFrame{200};
  const nanoseconds cap = cpu_time_at_start != nanoseconds(0)
                              ? ThisThreadCpuTime() - cpu_time_at_start
                              : kSlowestFrame * static_cast<int64_t>(frame_count);
  const nanoseconds end = MonotonicTime();
  rest_until_ = end + std::min(end - start, cap);
}

size_t ThreadSampler::WalkAndPush(const Context& context, const ThreadStacks& stacks,
                                  SampleFacts facts) {
  SampleRing& ring = queue_.ring();
  // The reader must outlast the push, so that the names outlast the collector's next pass.
  const CodeMap::Reader code(discovery_.map());
  auto [walk, is_suspended] = BeginWalk(code, context, stacks, frames_, AtNewCode::kSuspend, room_);
  const auto buffer = std::span(*copy_buffer_).first(ring.room_for_copy());
  const Address stopped_at = room_.rest.state.frame.pc();
  const size_t machine_frame_count = walk.frame_count;
  if (!is_suspended) {
    walk = MergeOwnChains(context.registers, stacks, frames_, walk);
  } else if (own_chains::Exist()) {
    RewindToLeaf(context, stacks, room_.rest);
    walk.frame_count = 0;
  }
  // A fiber's copy has no records, and so would lack a chain's frames without showing it.
  const bool is_on_fiber = room_.rest.state.IsOnUndeclaredFiber() &&
                           walk.frame_count == machine_frame_count &&
                           CopyUndeclaredStack(context.registers.sp(), buffer, copy_);
  if (is_on_fiber) walk.frame_count = 0;
  const bool has_copy =
      is_on_fiber || (is_suspended && CopyRestOfStack(room_.rest.state, stacks, buffer, copy_));
  // A part of the stack would give a part of the walk. So a stack that is too deep to copy is
  // walked here after all, which reads pending rules the slow way.
  if (is_suspended && !has_copy) {
    walk = BeginWalk(code, context, stacks, frames_, AtNewCode::kGoOn, room_).result;
    walk = MergeOwnChains(context.registers, stacks, frames_, walk);
  }

  const bool is_in_no_region = has_copy && !room_.rest.is_at_pending_rule && !code.Find(stopped_at);
  if (is_in_no_region)
    room_.rest.moment.may_be_in_unseen_image =
        LocalTarget::IsInLoadedImage(stopped_at).value_or(true);

  facts.end = walk.end;
  facts.complete = walk.complete;
  const auto frames = std::span(frames_).first(walk.frame_count);
  if (!ring.Push(facts, frames, &stacks, has_copy ? &room_.rest : nullptr, &copy_))
    queue_.CountLostToFullBuffer(facts.weight);

  // The sooner the collector finds new code, the fewer samples need a copy, and the less likely the
  // code is to be gone by then.
  const bool met_new_code = has_copy ? room_.rest.is_at_pending_rule ||
                                           (is_in_no_region && MayBeNewCode(stopped_at, discovery_))
                                     : !walk.complete && MetNewCode(frames, discovery_);
  if (met_new_code || ring.is_half_full()) queue_.WakeCollector();
  return frames.size();
}

}  // namespace vmp::internal
