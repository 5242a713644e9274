#include "vm_profiler/export/function_costs.h"

#include <algorithm>

#include "vm_profiler/export/amounts.h"
#include "vm_profiler/profile/profile_builder.h"

namespace vmp::internal {

const Profile::Frame& FrameToCharge(const Profile& profile, StackIndex stack) {
  if (profile.metric == Profile::Metric::kTime) return profile[RunningFrameOf(profile, stack)];
  const auto is_in_library = [&profile](FrameIndex frame) {
    return profile[profile[frame].function].file.find("/include/c++/") != std::string::npos;
  };
  Profile::Stack node = profile[stack];
  while (node.caller != StackIndex::kNone && is_in_library(node.frame)) node = profile[node.caller];
  return profile[node.frame];
}

std::vector<FunctionCost> CostsOfFunctions(const Profile& profile,
                                           std::span<const int64_t> weights) {
  std::vector<FunctionCost> costs(profile.functions.size());
  std::vector<StackIndex> last_counted_in(costs.size(), StackIndex::kNone);
  for (size_t i = 0; i < weights.size(); ++i) {
    const int64_t weight = weights[i];
    if (weight == 0) continue;
    const auto stack = static_cast<StackIndex>(i);
    const Profile::Frame& charged = FrameToCharge(profile, stack);
    FunctionCost& cost = costs[Raw(charged.function)];
    cost.self += weight;
    cost.self_by_line[charged.position.line] += weight;
    cost.self_by_tier[charged.tier] += weight;
    for (StackIndex next = stack; next != StackIndex::kNone; next = profile[next].caller) {
      const auto function = Raw(profile[profile[next].frame].function);
      if (std::exchange(last_counted_in[function], stack) != stack) costs[function].total += weight;
    }
  }
  return costs;
}

std::string TierShares(const FunctionCost& cost) {
  std::vector<std::pair<Tier, int64_t>> tiers(cost.self_by_tier.begin(), cost.self_by_tier.end());
  std::ranges::stable_sort(tiers, std::greater(), [](const auto& tier) { return tier.second; });
  std::string text;
  for (const auto& [tier, weight] : tiers) {
    text.append(text.empty() ? "" : ", ").append(ToString(tier));
    text.append(" ").append(AsShare(weight, cost.self));
  }
  return text;
}

}  // namespace vmp::internal
