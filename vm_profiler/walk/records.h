// The structures of stacks.h as plain values. The walked thread's memory may be a copy, or another
// process's, so its pointers are only addresses here. Everything is async-signal-safe.
#pragma once

#include <bit>
#include <cstddef>

#include "vm_profiler/stacks.h"
#include "vm_profiler/walk/memory.h"

namespace vmp::internal {

// How far a chain of resumers is followed.
inline constexpr int kMaxStackNesting = 1024;

struct StackValue {
  AddressRange bounds;
  Address interpreted_frames;
  Address exit_frames;
  Address labels;
  Address resumer;
  Address outermost_frame;
  uint32_t unwalkable_depth = 0;
  uint32_t padding = 0;
};

struct LinkValue {
  Address previous;
  uintptr_t seal = 0;
};

struct InterpretedFrameValue {
  bool replaces_compiled_frame() const { return (flag_word & 0xff) != 0; }
  // The rest of that word is a FrameCheck, or junk.
  bool has_frame_check() const {
    return flag_word >> 40 == FrameCheckBits(stack_address, Address()) >> 32;
  }
  bool was_pushed_by_frame_returning_to(Address return_address) const {
    return flag_word >> 8 == FrameCheckBits(stack_address, return_address);
  }

  LinkValue link;
  Address stack_address;
  Address position;
  uintptr_t flag_word = 0;
};

struct ExitFrameValue {
  LinkValue link;
  Address return_address;
  Address stack_pointer;
  Address frame_pointer;
};

struct LabelValue {
  LinkValue link;
  Address key;
  size_t key_size = 0;
  Address value;
  size_t value_size = 0;
};

static_assert(sizeof(StackValue) == sizeof(Stack) &&
              offsetof(StackValue, resumer) == offsetof(Stack, resumer) &&
              offsetof(StackValue, unwalkable_depth) == offsetof(Stack, unwalkable_depth));
static_assert(sizeof(InterpretedFrameValue) == sizeof(InterpretedFrame) &&
              offsetof(InterpretedFrameValue, flag_word) ==
                  offsetof(InterpretedFrame, replaces_compiled_frame));
static_assert(sizeof(ExitFrameValue) == sizeof(ExitFrame) && sizeof(LabelValue) == sizeof(Label));

// A stack that cannot be read has no bounds, and so holds no frame.
[[gnu::always_inline]] inline StackValue LoadStack(auto& memory, Address address) {
  StackValue stack;
  if (!LoadInto(memory, address, stack)) stack = {};
  return stack;
}

// The address of ThreadStacks::current(), given that of the ThreadStacks.
Address CurrentStackOf(auto& memory, Address thread) {
  Address coroutine;
  if (LoadInto(memory, thread + offsetof(ThreadStacks, coroutine), coroutine) &&
      coroutine != Address())
    return coroutine;
  return thread + offsetof(ThreadStacks, own);
}

// Calls `visit` with the address and the value of a stack and of each of its resumers, for as long
// as that returns true.
void ForEachStack(auto& memory, Address first, const auto& visit) {
  Address next = first;
  for (int depth = 0; next != Address() && depth < kMaxStackNesting; ++depth) {
    const StackValue stack = LoadStack(memory, next);
    if (!visit(next, stack)) return;
    next = stack.resumer;
  }
}

// Goes down a list of published records, and stops at one that was overwritten.
template <typename Record>
class RecordCursor {
 public:
  enum class State : uint8_t { kAtRecord, kAtEnd, kBroken, kUnreadable };

  void Start(auto& memory, Address head) {
    visited_ = 0;
    MoveTo(memory, head);
  }
  void Next(auto& memory) { MoveTo(memory, record_.link.previous); }

  State state() const { return state_; }
  Address address() const { return Address(record_.link.previous.value() ^ record_.link.seal); }
  // The pointer is good until the cursor moves.
  const Record* get() const { return state_ == State::kAtRecord ? &record_ : nullptr; }

 private:
  // Another thread may be changing the list, so that it neither ends nor loops.
  static constexpr uint32_t kMaxRecords = 1 << 20;

  void MoveTo(auto& memory, Address address) {
    if (address == Address()) {
      state_ = State::kAtEnd;
    } else if (LoadInto(memory, address, record_)) {
      const bool is_sealed = (record_.link.previous.value() ^ record_.link.seal) == address.value();
      state_ = is_sealed && IsNew(address) ? State::kAtRecord : State::kBroken;
    } else {
      state_ = State::kUnreadable;
    }
  }

  // A list loops once a record that a longjmp left behind is pushed again. This notices that by
  // Brent's method, within two turns of the loop.
  bool IsNew(Address address) {
    const auto fingerprint = static_cast<uint32_t>(address.value() / kWordSize);
    if (visited_ == kMaxRecords || (visited_ > 0 && fingerprint == landmark_)) return false;
    ++visited_;
    if (std::has_single_bit(uint32_t{visited_})) landmark_ = fingerprint;
    return true;
  }

  Record record_;
  // These share a word, since a signal stack has little room.
  uint32_t landmark_ = 0;
  uint32_t visited_ : 24 = 0;
  State state_ = State::kAtEnd;
};

}  // namespace vmp::internal
