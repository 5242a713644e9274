#pragma once

#include <span>

#include "vm_profiler/profile.h"

namespace vmp::internal {

struct FunctionCost {
  int64_t self = 0;
  int64_t total = 0;  // A recursive function counts once in each stack.
  std::map<uint32_t, int64_t> self_by_line;
  std::map<Tier, int64_t> self_by_tier;
};

// The frame whose self weight a stack is. Time in the kernel goes to the function that entered it.
// Memory goes to whoever used a C++ container, rather than to the library's allocator.
const Profile::Frame& FrameToCharge(const Profile& profile, StackIndex stack);

// Takes a weight for each stack, and returns a cost for each function.
std::vector<FunctionCost> CostsOfFunctions(const Profile& profile,
                                           std::span<const int64_t> weights);

// Such as "optimized 80.0%, baseline 20.0%".
std::string TierShares(const FunctionCost& cost);

}  // namespace vmp::internal
