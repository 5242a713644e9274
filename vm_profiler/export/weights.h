#pragma once

#include <vector>

#include "vm_profiler/profile.h"

namespace vmp::internal {

inline bool CountsTowards(const Profile::Allocation& block, Profile::Metric metric) {
  return metric == Profile::Metric::kLiveBytes
             ? !block.freed_at
             : metric == Profile::Metric::kAllocatedBytes && !block.carried_over;
}

// Calls `visit` with each of the thread's samples or allocations that the metric counts, and its
// weight.
void ForEachEvent(const Profile::Thread& thread, Profile::Metric metric, const auto& visit) {
  if (metric == Profile::Metric::kTime) {
    for (const Profile::Sample& sample : thread.samples) visit(sample, sample.weight);
  }
  for (const Profile::Allocation& block : thread.allocations) {
    if (CountsTowards(block, metric)) visit(block, block.estimated_bytes());
  }
}

// The same, with each event's stack.
void ForEachWeight(const Profile::Thread& thread, Profile::Metric metric, const auto& visit) {
  ForEachEvent(thread, metric,
               [&visit](const auto& event, int64_t weight) { visit(event.stack, weight); });
}

// Returns each stack's self weight, summed over all threads and indexed by StackIndex.
inline std::vector<int64_t> WeightsByStack(const Profile& profile, Profile::Metric metric) {
  std::vector<int64_t> weights(profile.stacks.size());
  for (const Profile::Thread& thread : profile.threads) {
    ForEachWeight(thread, metric,
                  [&weights](StackIndex stack, int64_t weight) { weights[Raw(stack)] += weight; });
  }
  return weights;
}

}  // namespace vmp::internal
