#pragma once

#include <bit>
#include <vector>

#include "vm_profiler/profile.h"

namespace vmp::internal {

// Finds a profile's stacks by their caller and frame. A deep program adds a million in some
// seconds, so this is one flat array of indexes, where a standard map would allocate a node for
// each.
class StackTable {
 public:
  // Adds the stack to `stacks` if it is new. Nothing else may add to those. If memory runs out,
  // both are left as they were.
  StackIndex Intern(Profile::Stack stack, std::vector<Profile::Stack>& stacks) {
    if (2 * stacks.size() >= slots_.size()) Grow(stacks);
    StackIndex& slot = SlotOf(stack, stacks);
    if (slot == StackIndex::kNone) {
      stacks.push_back(stack);
      slot = static_cast<StackIndex>(stacks.size() - 1);
    }
    return slot;
  }

 private:
  // Returns the slot that has the stack, or else the empty one where it belongs.
  StackIndex& SlotOf(Profile::Stack stack, const std::vector<Profile::Stack>& stacks) {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    const uint64_t key = uint64_t{Raw(stack.caller)} << 32 | Raw(stack.frame);
    for (uint64_t probe = key * kGoldenRatio >> 32;; ++probe) {
      StackIndex& slot = slots_[probe & (slots_.size() - 1)];
      if (slot == StackIndex::kNone ||
          (stacks[Raw(slot)].caller == stack.caller && stacks[Raw(slot)].frame == stack.frame))
        return slot;
    }
  }

  void Grow(const std::vector<Profile::Stack>& stacks) {
    slots_ = std::vector(std::bit_ceil(std::max<size_t>(3 * stacks.size(), 16)), StackIndex::kNone);
    for (size_t i = 0; i < stacks.size(); ++i)
      SlotOf(stacks[i], stacks) = static_cast<StackIndex>(i);
  }

  // Invariant: the size is a power of two, and no more than half are in use.
  std::vector<StackIndex> slots_;
};

}  // namespace vmp::internal
