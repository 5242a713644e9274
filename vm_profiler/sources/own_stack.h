// For walks that a thread takes of itself. Everything here is async-signal-safe.
#pragma once

#include <span>

#include "vm_profiler/discover/discovery.h"
#include "vm_profiler/walk.h"

namespace vmp::internal {

// Room to leave in a buffer for the profiler's own frames.
inline constexpr size_t kOwnFrames = 12;

struct OwnWalk {
  std::span<const Frame> frames;
  WalkEnd end;
  bool complete;
};

// The calling function's registers. They stay good for as long as that function is running.
[[gnu::always_inline]] inline void ReadContextOfThisFrame(Context& context) {
  __builtin_unwind_init();  // Saves every register that a caller's rule may need.
  const FramePoint here = ThisFramePoint();
  context.registers.set_pc(here.pc);
  context.registers.Set(cpu::kStackPointer, here.sp);
  context.registers.Set(cpu::kFramePointer, here.fp);
}

// Both keep up to `max_depth` frames, from the one that has the return address `caller`.
OwnWalk FromCaller(const OwnWalk& walk, Address caller, size_t max_depth);
OwnWalk WalkFromCaller(const CodeMap::Reader& code, const ThreadStacks& stacks, Address caller,
                       std::span<Frame> buffer, size_t max_depth);

// Whether a walk met code that the collector may find if it looks again: a library that has just
// been loaded, or what a JIT has just listed.
bool MetNewCode(std::span<const Frame> frames, Discovery& discovery);
// The same, for one address that is in no region.
bool MayBeNewCode(Address address, Discovery& discovery);

}  // namespace vmp::internal
