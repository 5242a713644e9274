// Walks of another process's thread that start from less than the library's own walks have.
#pragma once

#include <functional>

#include "vm_profiler/walk.h"
#include "vm_profiler/walk/memory.h"
#include "vm_profiler/walk/rule_finder.h"

namespace vmp::internal {

struct MeasuredWalk {
  WalkResult result;
  size_t stack_bytes = 0;  // How far above the stack pointer it got.
};

// Walks a copy from perf, which has no records and begins right at the stack pointer.
MeasuredWalk WalkPerfCopy(const CodeMap& code, const Registers& registers,
                          std::span<const uint8_t> stack, std::span<Frame> frames,
                          RuleFinder* finder);

// Walks a thread that is not running, in the process's own memory. `stacks` is the address of its
// ThreadStacks, or zero. `fetch` is called with each address before that is looked up, and may add
// to `code`. If it ever returns false, the walk ends in unknown code. `system_stack` is the stack
// that the thread is on, if the system says.
MeasuredWalk WalkInPlace(const CodeMap& code, const MemoryReader& process,
                         const Registers& registers, Address stacks,
                         const std::function<bool(Address)>& fetch, std::span<Frame> frames,
                         RuleFinder* finder = nullptr, AddressRange system_stack = {});

}  // namespace vmp::internal
