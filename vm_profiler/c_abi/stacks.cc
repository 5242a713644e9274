#include "vm_profiler/c_abi/boundary.h"
#include "vm_profiler/c_abi/callers_frame.h"

using namespace vmp;
using namespace vmp::internal;

// The walker reads what C wrote as the C++ structures, so each pair must agree.
static_assert(sizeof(vmp_stack) == sizeof(Stack) &&
              offsetof(vmp_stack, interpreted_frames) == offsetof(Stack, interpreted_frames) &&
              offsetof(vmp_stack, exit_frames) == offsetof(Stack, exit_frames) &&
              offsetof(vmp_stack, labels) == offsetof(Stack, labels) &&
              offsetof(vmp_stack, outermost_frame) == offsetof(Stack, outermost_frame));
static_assert(sizeof(vmp_interpreted_frame) == sizeof(InterpretedFrame) &&
              offsetof(vmp_interpreted_frame, position) == offsetof(InterpretedFrame, position));
static_assert(sizeof(vmp_exit_frame) == sizeof(ExitFrame) &&
              offsetof(vmp_exit_frame, stack_pointer) == offsetof(ExitFrame, stack_pointer));
static_assert(sizeof(vmp_label) == sizeof(Label) &&
              offsetof(vmp_label, value) == offsetof(Label, value));

namespace {

ThreadStacks& From(vmp_thread* thread) { return *reinterpret_cast<ThreadStacks*>(thread); }
const ThreadStacks& From(const vmp_thread* thread) {
  return *reinterpret_cast<const ThreadStacks*>(thread);
}
Stack& From(vmp_stack* stack) { return *reinterpret_cast<Stack*>(stack); }

void PushExitFrame(vmp_stack* stack, vmp_exit_frame* frame, FramePoint caller) {
  *frame = {{}, caller.pc.value(), caller.sp.value(), caller.fp.value()};
  vmp_push_record(&stack->exit_frames, &frame->link);
}

// This stands in for ReadSized, which may throw and so cannot run in a signal handler.
bool IsWhole(const vmp_stack_copy* copy) { return copy != nullptr && copy->size >= sizeof *copy; }

// Returns the number of frames.
size_t Explain(const WalkResult& walk, const char** why_incomplete) {
  if (why_incomplete != nullptr) *why_incomplete = walk.complete ? nullptr : ReasonForC(walk.end);
  return walk.frame_count;
}

}  // namespace

vmp_thread* vmp_this_thread() { return reinterpret_cast<vmp_thread*>(&ThisThreadStacks()); }

vmp_stack* vmp_current_stack(vmp_thread* thread) {
  return reinterpret_cast<vmp_stack*>(&From(thread).current());
}

void vmp_stack_restore(vmp_stack* stack, const vmp_stack* saved) {
  From(stack).Restore(reinterpret_cast<const Stack*>(saved)->Save());
}

[[gnu::noinline]] void vmp_push_exit_frame(vmp_stack* stack, vmp_exit_frame* frame) {
  PushExitFrame(stack, frame, CallersFramePoint());
}

[[gnu::noinline]] void vmp_begin_resume(vmp_thread* thread, vmp_stack* coroutine,
                                        vmp_exit_frame* resumed_from) {
  PushExitFrame(vmp_current_stack(thread), resumed_from, CallersFramePoint());
  From(coroutine).resumer = &From(thread).current();
  From(thread).coroutine = &From(coroutine);
}

void vmp_end_resume(vmp_thread* thread, const vmp_exit_frame* resumed_from) {
  ThreadStacks& stacks = From(thread);
  Stack* resumer = stacks.current().resumer;
  stacks.coroutine = resumer == &stacks.own ? nullptr : resumer;
  vmp_pop_exit_frame(vmp_current_stack(thread), resumed_from);
}

void vmp_begin_not_walkable(vmp_stack* stack) { ++From(stack).unwalkable_depth; }

void vmp_end_not_walkable(vmp_stack* stack) { --From(stack).unwalkable_depth; }

size_t vmp_walk(vmp_code_map* map, const void* ucontext, const vmp_thread* thread,
                vmp_frame* frames, size_t capacity, const char** why_incomplete) {
  if (ucontext == nullptr || thread == nullptr || (frames == nullptr && capacity > 0)) {
    if (why_incomplete != nullptr) *why_incomplete = "the context, the thread or `frames` is NULL";
    return 0;
  }
  const WalkResult walk = Walk(CodeMap::Reader(MapOf(map)), ContextFromSignal(ucontext),
                               From(thread), {reinterpret_cast<Frame*>(frames), capacity});
  return Explain(walk, why_incomplete);
}

vmp_status vmp_copy_stack(const void* ucontext, const vmp_thread* thread, void* buffer,
                          size_t capacity, vmp_stack_copy* copy) {
  if (ucontext == nullptr || thread == nullptr || (buffer == nullptr && capacity > 0) ||
      !IsWhole(copy))
    return VMP_INVALID_ARGUMENT;
  const StackCopy made = CopyStack(ContextFromSignal(ucontext), From(thread),
                                   {static_cast<uint8_t*>(buffer), capacity});
  *copy = {.size = copy->size,
           .pc = made.registers.pc().value(),
           .start = made.start.value(),
           .bytes = made.bytes.data(),
           .byte_count = made.bytes.size(),
           .records = made.records.data(),
           .record_bytes = made.records.size()};
  for (size_t i = 0; i < cpu::kRegisterCount; ++i)
    copy->registers[i] = made.registers.Get(static_cast<Register>(i)).value_or(Address()).value();
  return VMP_OK;
}

size_t vmp_walk_copy(vmp_code_map* map, const vmp_stack_copy* copy, vmp_frame* frames,
                     size_t capacity, const char** why_incomplete) {
  if (!IsWhole(copy) || (copy->bytes == nullptr && copy->byte_count > 0) ||
      (copy->records == nullptr && copy->record_bytes > 0) || (frames == nullptr && capacity > 0)) {
    if (why_incomplete != nullptr) *why_incomplete = "a pointer is NULL, or copy->size is not set";
    return 0;
  }
  StackCopy given{.start = Address(copy->start),
                  .bytes = {static_cast<const uint8_t*>(copy->bytes), copy->byte_count},
                  .records = {static_cast<const uint8_t*>(copy->records), copy->record_bytes}};
  given.registers.set_pc(Address(copy->pc));
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    if ((copy->unknown_registers >> i & 1) == 0)
      given.registers.Set(static_cast<Register>(i), Address(copy->registers[i]));
  }
  const WalkResult walk =
      WalkCopy(CodeMap::Reader(MapOf(map)), given, {reinterpret_cast<Frame*>(frames), capacity});
  return Explain(walk, why_incomplete);
}
