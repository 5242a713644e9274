// A chain is read as its stack is copied, since the VM's heap is too large to copy. What was read
// goes among the copy's records, as segments at addresses where no memory can be. Everything here
// is async-signal-safe.
#pragma once

#include "vm_profiler/chain/own_chains.h"
#include "vm_profiler/walk/stack_copy.h"

namespace vmp::internal {

// What a copy for another process needs besides.
struct ChainExport {
  Address thread_pointer;
  // A place's description goes with the first copy for this audience that has the place.
  uint64_t audience = 0;
};

// Appends the thread's chains in up to `room` bytes, and returns how many it took. With no
// `for_export`, the descriptions stay in this process's cache.
size_t AppendOwnChains(const Registers& registers, const ThreadStacks& stacks,
                       const ChainExport* for_export, size_t room, CopyStream& out);

// Merges the chains that a copy has, if any, into a walk of it.
WalkResult MergeCopiedChains(const StackCopy& copy, std::span<Frame> frames,
                             const WalkResult& walk);

// Passes on the descriptions that a copy has.
void ImportDescriptions(const StackCopy& copy, PlaceStore& places);

}  // namespace vmp::internal
