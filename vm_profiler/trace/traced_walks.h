// Walks that ask a Tracer wherever the code map has no rule. Everything here is async-signal-safe
// if the tracer is. A null tracer gives the plain walk.
#pragma once

#include "vm_profiler/trace/tracer.h"
#include "vm_profiler/walk.h"

namespace vmp::internal {

WalkResult WalkTracing(const CodeMap::Reader& code, Tracer* tracer, const Context& context,
                       const ThreadStacks& stacks, std::span<Frame> frames);

// If the copy is of a stack that nobody declared, that is taken for a fiber's.
WalkResult WalkCopyTracing(const CodeMap::Reader& code, Tracer* tracer, const StackCopy& copy,
                           std::span<Frame> frames);

// Whether a walk that read so much of a copy may have been stopped by the copy's size. A copy also
// ends where its mapping does, and so may a fiber's stack.
inline bool HasUsedUpCopy(size_t bytes_used, size_t copy_size) {
  constexpr size_t kSmallestFullCopy = size_t{8} << 10;
  constexpr size_t kUsualFrame = 256;
  return copy_size >= kSmallestFullCopy && bytes_used + kUsualFrame > copy_size;
}

// Nothing calls a fiber's first function. Whoever makes the fiber plants a return address beneath
// it, so a return address that follows no call is where such a stack ends. Returns the walk cut
// there, or none if it did not get that far. This is only for a stack that is not a thread's own,
// since some interpreters plant return addresses too. For the same reason, it is not for a walk
// that has come to the end of a copy.
std::optional<WalkResult> CutAtRootOfFiber(const CodeMap::Reader& code, Tracer* tracer,
                                           const WalkResult& walk, std::span<Frame> frames);

}  // namespace vmp::internal
