#pragma once

#include "vm_profiler/context.h"
#include "vm_profiler/walk/stack_memory.h"

namespace vmp::internal {

// The plain walk that most profilers make, which both verifiers can check for comparison. Calls
// `visit` with each return address along the chain of frame pointers, for as long as that returns
// true. `stack_around` gives the bounds of the stack that holds an address. Async-signal-safe.
void FollowFramePointers(const Registers& registers, const auto& stack_around, const auto& visit) {
  LocalMemory memory;
  for (Address next = registers.Get(cpu::kFramePointer).value_or(Address());;) {
    const auto record = ReadFrameRecord(StackMemory(memory, stack_around(next)), next);
    if (!record || record->return_address == Address() || !visit(record->return_address)) return;
    next = record->callers_frame_pointer;
  }
}

}  // namespace vmp::internal
