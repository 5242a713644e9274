// A signal handler cannot import rules, or look for a library that has just been loaded. When it
// meets such code it suspends its walk and copies the rest of the stack, and another thread
// finishes the walk from that copy.
#pragma once

#include "codemap/internal/region_history.h"
#include "vm_profiler/walk/rule_finder.h"
#include "vm_profiler/walk/stack_copy.h"

namespace vmp::internal {

// With a StackCopy, this is all that it takes to finish a walk.
struct SuspendedWalk {
  WalkState state;
  SampleMoment moment;
  bool is_at_pending_rule = false;  // Otherwise the code had no rule, or was not looked up.
};

struct BegunWalk {
  WalkResult result;  // If the walk is suspended, only its count of frames means anything.
  bool is_suspended = false;
};

// The parts of a walk that are too large for a signal stack.
struct WalkRoom {
  SuspendedWalk rest;
  RoomForRule rule;
};

// Like Walk, but it leaves frame chains to its caller. With AtNewCode::kSuspend it stops before the
// first frame whose rule is pending or missing, and leaves that place in `room.rest`.
// Async-signal-safe.
BegunWalk BeginWalk(const CodeMap::Reader& code, const Context& context, const ThreadStacks& stacks,
                    std::span<Frame> frames, AtNewCode at_new_code, WalkRoom& room);

// Takes a suspended walk back to its start. Frame chains can be merged only into a whole walk, so
// where there are any, the other thread does all of it. Async-signal-safe.
void RewindToLeaf(const Context& context, const ThreadStacks& stacks, SuspendedWalk& rest);

// A walk that has not begun, for a sample source that delivers nothing but copies.
SuspendedWalk SuspendAtLeaf(const CodeMap::Reader& code, const StackCopy& copy);

// Fills `frames` with the rest of the stack, and imports whatever pending rules that takes. It sees
// the code map as it was when the walk was suspended, with the libraries and listings that have
// been found since. So a NameKeeper must have held the map's names since then. This locks and
// allocates, and is for any thread.
WalkResult FinishWalk(const CodeMap& code, const SuspendedWalk& rest, const StackCopy& copy,
                      std::span<Frame> frames, RuleFinder* finder = nullptr);

}  // namespace vmp::internal
