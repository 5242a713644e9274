// Everything here is async-signal-safe.
#pragma once

#include <algorithm>

#include "vm_profiler/walk/records.h"
#include "vm_profiler/walk/stack_memory.h"

namespace vmp::internal {

// Which stack a walk is on, and how far it has got through that stack's records. It holds values
// and no pointers, so a walk that began in place can go on in a copy.
class StackCursor {
 public:
  StackCursor() = default;
  explicit StackCursor(AddressRange signal_stack) : signal_stack_(signal_stack) {}

  void Enter(auto& memory, const StackValue& stack) {
    bounds_ = stack.bounds;
    outermost_frame_ = stack.outermost_frame;
    resumer_ = stack.resumer;
    resumer_bounds_ = resumer_ != Address() ? LoadStack(memory, resumer_).bounds : AddressRange();
    on_signal_stack_ = false;
    walkable_ = walkable_ && stack.unwalkable_depth == 0;
    interpreted_frames.Start(memory, stack.interpreted_frames);
    exit_frames.Start(memory, stack.exit_frames);
  }
  void EnterResumer(auto& memory) { Enter(memory, LoadStack(memory, resumer_)); }

  // Moves to the stack that holds an interrupted frame's `sp`, and returns whether any does.
  bool Locate(auto& memory, Address sp) {
    on_signal_stack_ = signal_stack_.Contains(sp);
    if (on_signal_stack_ || bounds_.Contains(sp)) return true;
    bool is_found = false;
    ForEachStack(memory, resumer_, [&](Address /*address*/, const StackValue& stack) {
      is_found = stack.bounds.Contains(sp);
      if (is_found) Enter(memory, stack);
      return !is_found;
    });
    return is_found;
  }

  bool walkable() const { return walkable_; }
  bool on_signal_stack() const { return on_signal_stack_; }
  AddressRange signal_stack() const { return signal_stack_; }
  AddressRange bounds() const { return on_signal_stack_ ? signal_stack_ : bounds_; }
  bool has_resumer() const { return !on_signal_stack_ && resumer_ != Address(); }
  // Empty if there is no resumer.
  AddressRange resumer_bounds() const {
    return on_signal_stack_ ? AddressRange() : resumer_bounds_;
  }

  // Whether the frame from `sp` up to `caller_sp` was marked as the stack's root.
  bool IsOutermost(Address sp, Address caller_sp) const {
    return !on_signal_stack_ && sp <= outermost_frame_ && outermost_frame_ < caller_sp;
  }

  // The frames from `sp` up to the returned address are on this stack, and are not its root.
  Address EndOfInnerFrames(Address sp) const {
    return outermost_frame_ >= sp ? std::min(bounds().end(), outermost_frame_) : bounds().end();
  }
  // No machine frame below the returned address runs an interpreted frame.
  Address NextRecord() const {
    const InterpretedFrameValue* record = interpreted_frames.get();
    return record != nullptr ? record->stack_address : Address(UINTPTR_MAX);
  }

  // The stack below a frame is dead, except for the red zone of a frame that was interrupted.
  template <typename Memory>
  StackMemory<Memory> MemoryFor(Memory& memory, Address sp, bool interrupted) const {
    const AddressRange stack = bounds();
    const Address low =
        sp - std::min<size_t>(sp - stack.start, interrupted ? Abi::kRedZoneSize : 0);
    return {memory, {low, stack.end() - low}, resumer_bounds()};
  }

  RecordCursor<InterpretedFrameValue> interpreted_frames;
  RecordCursor<ExitFrameValue> exit_frames;

 private:
  AddressRange signal_stack_;
  // While the walk is on the signal stack, these four describe the stack that was interrupted. A
  // handler publishes its records on that one's lists.
  AddressRange bounds_;
  Address outermost_frame_;
  Address resumer_;
  AddressRange resumer_bounds_;
  bool on_signal_stack_ = false;
  bool walkable_ = true;
};

}  // namespace vmp::internal
