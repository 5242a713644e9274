// Makes and reads a StackCopy. Everything here is async-signal-safe.
#pragma once

#include <optional>

#include "vm_profiler/walk.h"
#include "vm_profiler/walk/walk_state.h"

namespace vmp::internal {

// Copies what a walk needs to go on from `state`, unless that does not all fit in the buffer. The
// copy's registers are left unset, since the state has them.
bool CopyRestOfStack(const WalkState& state, const ThreadStacks& stacks, std::span<uint8_t> buffer,
                     StackCopy& copy);

// Nothing says where a stack ends that nobody declared, so this much of one is copied.
inline constexpr size_t kBytesOfUndeclaredStack = size_t{32} << 10;

// Copies the top of such a stack, with no records. Returns false if it does not fit in the buffer.
bool CopyUndeclaredStack(Address sp, std::span<uint8_t> buffer, StackCopy& copy);

// Takes a copy a piece at a time, for a caller that has no one buffer to put it in.
class CopyStream {
 public:
  // Comes first, and says where the copy's `bytes` are from. Its `records` follow those.
  virtual void Begin(AddressRange leaf) = 0;
  virtual void Append(AddressRange memory) = 0;
  // For memory that may be another thread's, which may unmap it at any moment.
  virtual void AppendThroughKernel(AddressRange memory) = 0;

 protected:
  ~CopyStream() = default;
};

struct ChainExport;

// CopyStack, for another process, into a stream that takes up to `room` bytes. It copies an
// undeclared stack too.
void StreamStack(const Context& context, const ThreadStacks& stacks,
                 const ChainExport& chain_export, size_t room, CopyStream& out);

std::span<const uint8_t> SegmentsOf(const StackCopy& copy);
CopiedMemory MemoryOf(const StackCopy& copy);
WalkState StateAtLeafOf(const StackCopy& copy, CopiedMemory& memory);

}  // namespace vmp::internal
