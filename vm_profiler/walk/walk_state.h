#pragma once

#include <type_traits>

#include "codemap/internal/pending_rules.h"
#include "vm_profiler/walk/frame_writer.h"
#include "vm_profiler/walk/stack_cursor.h"

namespace vmp::internal {

// What a walk does at code whose rule is pending, or that has none.
enum class AtNewCode : uint8_t {
  kGoOn,     // It reads a pending rule from its source, and guesses its way out of unknown code.
  kSuspend,  // It stops, and leaves its state at that frame for another walk to go on from.
};

// Room for a rule that is read for one step. Few walks need one, so it starts out uninitialized.
union RoomForRule {
  RoomForRule() {}  // NOLINT(modernize-use-equals-default): that would delete it.

  LooseRule read;
};

// Where a walk has got to. It is plain data, so a signal handler can pass it to another thread, and
// that thread can finish the walk from a copy of the stack. Everything is async-signal-safe.
struct WalkState {
  WalkState() = default;
  // This is a constructor because GCC would first clear the whole of an aggregate, and slowly.
  WalkState(const Registers& registers, AddressRange signal_stack)
      : frame(registers), stack(signal_stack) {}

  // The start of a walk of the thread whose ThreadStacks are at `thread`.
  static WalkState AtLeaf(auto& memory, const Registers& registers, AddressRange signal_stack,
                          Address thread) {
    WalkState state(registers, signal_stack);
    state.stack.Enter(memory, LoadStack(memory, CurrentStackOf(memory, thread)));
    state.is_on_known_stack = state.stack.Locate(memory, registers.sp());
    return state;
  }

  // The start of a walk where nothing says how far the stack goes, or whether it is a signal stack.
  // The stack is taken to go on upwards, and a signal frame may lead anywhere. So this is only for
  // memory that cannot fault, and a walk that needs more than a copy has says that the copy ended.
  static WalkState OnUndeclaredStack(auto& memory, const Registers& registers, Address lowest) {
    constexpr size_t kLargestStack = size_t{4} << 30;
    const Address low = std::min(lowest, registers.sp());
    return OnStack(memory, registers, {low, std::min(kLargestStack, Address(UINTPTR_MAX) - low)});
  }

  // The same where the stack's bounds are known, though the thread has published nothing.
  static WalkState OnStack(auto& memory, const Registers& registers, AddressRange bounds) {
    WalkState state(registers, bounds);
    state.stack.Enter(memory, {.bounds = {Address(), UINTPTR_MAX}});
    state.is_on_known_stack = state.stack.Locate(memory, registers.sp());
    return state;
  }

  // For a walk that has not begun. A VM that publishes records has to declare their stack, or its
  // script frames would be missing from a walk that seemed whole.
  bool IsOnUndeclaredFiber() const {
    return !is_on_known_stack && stack.walkable() && stack.interpreted_frames.get() == nullptr;
  }

  Registers frame;  // Of the next frame to be added.
  StackCursor stack;
  FrameWriter::Carry carry;
  Frame::Kind kind = Frame::Kind::kInterrupted;
  bool is_on_known_stack = false;
  // How the walk ends if it gets to the root. Script frames that were lost on the way change this.
  WalkEnd end_at_root = WalkEnd::kRoot;
};
static_assert(std::is_trivially_copyable_v<WalkState>);

}  // namespace vmp::internal
