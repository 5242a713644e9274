// Everything here is async-signal-safe.
#pragma once

#include <algorithm>
#include <cstddef>

#include "vm_profiler/context.h"
#include "vm_profiler/stacks.h"
#include "vm_profiler/walk/stack_memory.h"

namespace vmp::internal {

// How far a chain of resumers is followed.
inline constexpr int kMaxStackNesting = 1024;

// Goes down a list of published records, and stops at one that was overwritten.
template <typename Record>
class RecordCursor {
 public:
  RecordCursor() = default;
  explicit RecordCursor(const Record* head) { MoveTo(head); }

  const Record* get() const { return record_; }
  bool broken() const { return broken_; }
  void Next() { MoveTo(record_->link.previous); }

 private:
  // A list that loops would otherwise hold the walk for ever.
  static constexpr size_t kMaxRecords = size_t{1} << 20;

  void MoveTo(const Record* record) {
    broken_ = record != nullptr && (++visited_ > kMaxRecords || !IsSealed(Address::Of(record)));
    record_ = broken_ ? nullptr : record;
  }

  static bool IsSealed(Address record) {
    const auto previous = ReadUnchecked<uintptr_t>(record + offsetof(RecordLink<Record>, previous));
    const auto seal = ReadUnchecked<uintptr_t>(record + offsetof(RecordLink<Record>, seal));
    return (previous ^ seal) == record.value();
  }

  const Record* record_ = nullptr;
  size_t visited_ = 0;
  bool broken_ = false;
};

// Which stack a walk is on, and how far it has got through that stack's records.
class StackCursor {
 public:
  StackCursor(const ThreadStacks& thread, AddressRange signal_stack) : signal_stack_(signal_stack) {
    Enter(thread.current());
  }

  // Moves to the stack that holds an interrupted frame's `sp`, if any does.
  bool Locate(Address sp) {
    on_signal_stack_ = signal_stack_.Contains(sp);
    if (on_signal_stack_) return true;
    const Stack* stack = stack_;
    for (int depth = 0; stack != nullptr && depth < kMaxStackNesting;
         ++depth, stack = stack->resumer) {
      if (!stack->bounds.Contains(sp)) continue;
      if (stack != stack_) Enter(*stack);
      return true;
    }
    return false;
  }

  void Enter(const Stack& stack) {
    stack_ = &stack;
    on_signal_stack_ = false;
    walkable_ = walkable_ && stack.unwalkable_depth == 0;
    interpreted_frames = RecordCursor<InterpretedFrame>(stack.interpreted_frames);
    exit_frames = RecordCursor<ExitFrame>(stack.exit_frames);
  }

  bool walkable() const { return walkable_; }
  bool on_signal_stack() const { return on_signal_stack_; }
  AddressRange bounds() const { return on_signal_stack_ ? signal_stack_ : stack_->bounds; }
  const Stack* resumer() const { return on_signal_stack_ ? nullptr : stack_->resumer.load(); }

  // Whether the frame from `sp` up to `caller_sp` was marked as the stack's root.
  bool IsOutermost(Address sp, Address caller_sp) const {
    const Address mark = stack_->outermost_frame;
    return !on_signal_stack_ && sp <= mark && mark < caller_sp;
  }

  // The frames from `sp` up to here are on this stack, and are not its root.
  Address EndOfInnerFrames(Address sp) const {
    const Address mark = stack_->outermost_frame;
    return mark >= sp ? std::min(bounds().end(), mark) : bounds().end();
  }
  // No frame below here has an interpreted frame in it.
  Address NextRecord() const {
    const InterpretedFrame* record = interpreted_frames.get();
    return record != nullptr ? record->stack_address : Address(UINTPTR_MAX);
  }

  // Nothing below a frame is live, but for the red zone of one that was interrupted.
  StackMemory MemoryFor(Address sp, bool interrupted) const {
    const AddressRange stack = bounds();
    const Address low =
        sp - std::min<size_t>(sp - stack.start, interrupted ? cpu::kRedZoneSize : 0);
    const Stack* next = resumer();
    return StackMemory({low, stack.end() - low}, next != nullptr ? next->bounds : AddressRange());
  }

  RecordCursor<InterpretedFrame> interpreted_frames;
  RecordCursor<ExitFrame> exit_frames;

 private:
  AddressRange signal_stack_;
  // On the signal stack, this is the stack whose lists the interrupting handler publishes on.
  const Stack* stack_ = nullptr;
  bool on_signal_stack_ = false;
  bool walkable_ = true;
};

}  // namespace vmp::internal
