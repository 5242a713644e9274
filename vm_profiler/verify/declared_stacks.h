// The bounds of a thread's stacks, read with the checks that a host's pointers need. Everything
// here is async-signal-safe, and is for the thread whose stacks they are.
#pragma once

#include "vm_profiler/stacks.h"
#include "vm_profiler/walk/memory.h"

namespace vmp::internal {

// Returns the first bounds that match, from the current stack through its resumers, or an empty
// range.
AddressRange FindStackBounds(const ThreadStacks& stacks, const auto& matches) {
  constexpr size_t kLongestChain = 4096;  // A longer chain is taken to be a cycle.
  LocalMemory memory({Address::Of(&stacks), sizeof stacks});
  const Stack* stack = &stacks.current();
  for (size_t i = 0; i < kLongestChain && stack != nullptr; ++i, stack = stack->resumer) {
    if (!memory.CanRead({Address::Of(stack), sizeof *stack})) break;
    if (matches(stack->bounds)) return stack->bounds;
  }
  return {};
}

inline AddressRange CurrentStackBounds(const ThreadStacks& stacks) {
  return FindStackBounds(stacks, [](AddressRange) { return true; });
}

}  // namespace vmp::internal
