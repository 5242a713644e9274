#pragma once

#include "vm_profiler/walk.h"
#include "vm_profiler/walk/memory.h"

namespace vmp::internal {

// Like Walk, for a stopped thread of another process. `stacks` is the address of that thread's
// ThreadStacks, and `code` describes that process. It needs over 4 KiB of stack, so it is not for a
// signal handler.
WalkResult WalkRemote(const CodeMap::Reader& code, const MemoryReader& process,
                      const Context& context, Address stacks, std::span<Frame> frames);

}  // namespace vmp::internal
