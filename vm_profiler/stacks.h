// What a VM tells the walker about its stacks.
//
// Only the thread that is running on a stack changes it, and the walker reads it only while that
// thread is stopped. Each change takes effect in one store, so a walk at any instruction sees the
// state before it or after it. Everything is async-signal-safe, except where noted.
//
// Generated code may write these structures itself, so their layout is part of the ABI.
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "codemap/address.h"
#include "vm_profiler/kept_text.h"
#include "vm_profiler/this_frame.h"

namespace vmp {

// Links a record to the one published before it. The seal is a check word. It lets the walker
// notice a record that was abandoned and overwritten, whose contents are junk.
template <typename Record>
struct RecordLink {
  void Set(const Record* to) {
    previous = to;
    seal = Address::Of(to).value() ^ Address::Of(this).value();
  }

  const Record* previous = nullptr;
  uintptr_t seal = 0;  // `previous` xor the address of the record.
};

// One activation of an interpreter that is written in a compiled language. The record may live
// anywhere, but must not move while it is published.
struct InterpretedFrame {
  RecordLink<InterpretedFrame> link;
  // Any address in the machine frame that runs the activation. Several records may share one.
  Address stack_address;
  // The instruction being run, in a region of Tier::kInterpreted.
  std::atomic<Address> position;
  // Set this after a deoptimization, if the activation continues that of the nearest baseline or
  // optimized frame beneath it. A walk that meets this record marks that frame as replaced, so that
  // the function does not show twice.
  bool replaces_compiled_frame = false;
  // Lets a walk notice that the machine frame has returned. Generated code need not write it.
  internal::FrameCheck frame_check{};
};

// The VM's last frame before it calls code that may be impossible to unwind. A walk that fails in
// such code marks a gap, and goes on from here.
struct ExitFrame {
  RecordLink<ExitFrame> link;
  // The frame's registers when the call returns.
  Address return_address;
  Address stack_pointer;
  Address frame_pointer;
};

// Text that is attached to each sample and marker while the record is published.
struct Label {
  RecordLink<Label> link;
  const char* key = nullptr;
  size_t key_size = 0;
  const char* value = nullptr;
  size_t value_size = 0;
};

// One machine stack: a thread's own, or a coroutine's.
struct Stack {
  // longjmp skips the destructors that would unpublish records. Call Save before setjmp, and
  // Restore after a jump, to put the lists back as they were. If the jump came out of a coroutine,
  // Restore also makes this the calling thread's current stack again.
  struct Checkpoint {
    const InterpretedFrame* interpreted_frames;
    const ExitFrame* exit_frames;
    const Label* labels;
    uint32_t unwalkable_depth;
  };
  Checkpoint Save() const { return {interpreted_frames, exit_frames, labels, unwalkable_depth}; }
  void Restore(const Checkpoint& checkpoint) {
    LeaveAbandonedCoroutines();
    interpreted_frames.store(checkpoint.interpreted_frames, std::memory_order_release);
    exit_frames.store(checkpoint.exit_frames, std::memory_order_release);
    labels.store(checkpoint.labels, std::memory_order_release);
    unwalkable_depth.store(checkpoint.unwalkable_depth, std::memory_order_release);
  }

  // Makes the calling function the root of this stack. Call it in a coroutine's first function if
  // the code that calls that function has no rule that ends the walk, as with makecontext.
  VMP_ALWAYS_INLINE void MarkOutermostFrame() {
    outermost_frame.store(internal::AddressInThisFrame(), std::memory_order_release);
  }

  // The walker reads no other memory through a rule. The range may include guard pages.
  AddressRange bounds;
  std::atomic<const InterpretedFrame*> interpreted_frames{nullptr};  // Newest first.
  std::atomic<const ExitFrame*> exit_frames{nullptr};                // Newest first.
  std::atomic<const Label*> labels{nullptr};                         // Newest first.
  std::atomic<Stack*> resumer{nullptr};
  std::atomic<Address> outermost_frame{};
  std::atomic<uint32_t> unwalkable_depth{0};

 private:
  // Makes this the calling thread's current stack again, if a jump out of a coroutine has put the
  // thread back on it.
  void LeaveAbandonedCoroutines();
};

// The stacks that one thread is using.
//
// Invariant: the stack pointer is on the signal stack, or on a stack in the chain from current()
// through each `resumer`. A coroutine joins the chain before the switch to it and leaves after the
// switch back, so the stack pointer alone says which side of a switch the thread is on.
struct ThreadStacks {
  Stack& current() {
    Stack* stack = coroutine.load(std::memory_order_acquire);
    return stack != nullptr ? *stack : own;
  }
  const Stack& current() const { return const_cast<ThreadStacks*>(this)->current(); }

  Stack own;
  std::atomic<Stack*> coroutine{nullptr};
};

// Returns the calling thread's stacks, which last until it exits. It is not async-signal-safe, so
// call it once on entering the VM, and keep the reference where the interpreter and any signal
// handler can reach it.
ThreadStacks& ThisThreadStacks();

// Publishes a record at the head of one of a stack's lists, for the duration of a scope.
template <typename Record>
class ScopedRecord {
 public:
  ScopedRecord(const ScopedRecord&) = delete;
  ScopedRecord& operator=(const ScopedRecord&) = delete;
  ~ScopedRecord() {
    head_.store(record_.link.previous, std::memory_order_release);
    // The fence keeps the compiler from reusing the record's memory before it is unpublished.
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

 protected:
  template <typename... Fields>
  explicit ScopedRecord(std::atomic<const Record*>& head, Fields... fields)
      : head_(head), record_{{}, fields...} {
    record_.link.Set(head.load(std::memory_order_relaxed));
    head.store(&record_, std::memory_order_release);
  }
  Record& record() { return record_; }

 private:
  std::atomic<const Record*>& head_;
  Record record_;
};

// Publishes an activation of the calling function, which must be running on `stack`.
class ScopedInterpretedFrame : ScopedRecord<InterpretedFrame> {
 public:
  VMP_ALWAYS_INLINE ScopedInterpretedFrame(Stack& stack, const void* position,
                                           bool replaces_compiled_frame = false)
      : ScopedRecord(stack.interpreted_frames, internal::AddressInThisFrame(),
                     Address::Of(position), replaces_compiled_frame, internal::CheckOfThisFrame()) {
  }

  void set_position(const void* position) {
    record().position.store(Address::Of(position), std::memory_order_relaxed);
  }
};

// Publishes the calling function, which must be running on `stack`, as an exit frame.
class ScopedExitFrame : ScopedRecord<ExitFrame> {
 public:
  VMP_ALWAYS_INLINE explicit ScopedExitFrame(Stack& stack)
      : ScopedExitFrame(stack, internal::ThisFramePoint()) {}

 private:
  ScopedExitFrame(Stack& stack, internal::FramePoint here)
      : ScopedRecord(stack.exit_frames, here.pc, here.sp, here.fp) {}
};

// Attaches a label, such as an isolate or a request, to what runs on `stack` and on the coroutines
// that it resumes. The innermost label for a key wins. The text is not copied until a sample is
// taken, so it must outlive the scope.
class ScopedLabel : internal::KeptText, ScopedRecord<Label> {
 public:
  ScopedLabel(Stack& stack, std::string_view key, std::string_view value)
      : ScopedRecord(stack.labels, key.data(), key.size(), value.data(), value.size()) {}
  // Keeps a copy of a temporary string, which would be destroyed while the label is still
  // published. This allocates, and so is not async-signal-safe.
  template <typename Key = std::string_view, typename Value = std::string_view>
    requires internal::TemporaryText<Key> || internal::TemporaryText<Value>
  ScopedLabel(Stack& stack, Key&& key, Value&& value)
      : ScopedLabel(stack, KeptText(std::forward<Key>(key), std::forward<Value>(value))) {}

 private:
  ScopedLabel(Stack& stack, KeptText&& text)
      : KeptText(std::move(text)),
        ScopedRecord(stack.labels, first().data(), first().size(), second().data(),
                     second().size()) {}
};

// Hold this around a switch to `coroutine`, until the coroutine has yielded or finished. A walk
// passes from the coroutine to its resumer through a rule that leads there. Without such a rule, it
// continues from the coroutine's root at the function that holds this object.
class ScopedResume {
 public:
  VMP_ALWAYS_INLINE ScopedResume(ThreadStacks& thread, Stack& coroutine)
      : thread_(thread),
        outer_coroutine_(thread.coroutine.load(std::memory_order_relaxed)),
        resumed_from_(thread.current()) {
    coroutine.resumer.store(&thread.current(), std::memory_order_relaxed);
    thread.coroutine.store(&coroutine, std::memory_order_release);
  }
  ScopedResume(const ScopedResume&) = delete;
  ScopedResume& operator=(const ScopedResume&) = delete;
  ~ScopedResume() {
    thread_.coroutine.store(outer_coroutine_, std::memory_order_release);
    // The fence keeps the compiler from freeing the coroutine before it has left the chain.
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

 private:
  ThreadStacks& thread_;
  Stack* outer_coroutine_;
  ScopedExitFrame resumed_from_;
};

// Marks a stretch of code that no rule can describe. A walk in it keeps only the leaf frame, and
// ends with kNotWalkable.
class ScopedNotWalkable {
 public:
  explicit ScopedNotWalkable(Stack& stack) : depth_(stack.unwalkable_depth) { Set(depth_ + 1); }
  ScopedNotWalkable(const ScopedNotWalkable&) = delete;
  ScopedNotWalkable& operator=(const ScopedNotWalkable&) = delete;
  ~ScopedNotWalkable() { Set(depth_ - 1); }

 private:
  void Set(uint32_t depth) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    depth_.store(depth, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  std::atomic<uint32_t>& depth_;
};

}  // namespace vmp
