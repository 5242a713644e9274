#include "vm_profiler/c_abi/boundary.h"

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
Stack& From(vmp_stack* stack) { return *reinterpret_cast<Stack*>(stack); }

void PushExitFrame(vmp_stack* stack, vmp_exit_frame* frame, FramePoint caller) {
  *frame = {{}, caller.pc.value(), caller.sp.value(), caller.fp.value()};
  vmp_push_record(&stack->exit_frames, &frame->link);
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
  const WalkResult walk = Walk(CodeMap::Reader(CodeOf(map).map), ContextFromSignal(ucontext),
                               *reinterpret_cast<const ThreadStacks*>(thread),
                               {reinterpret_cast<Frame*>(frames), capacity});
  if (why_incomplete != nullptr) {
    // ToString gives whole string literals.
    const char* reason = walk.end == WalkEnd::kRoot ? "gap or guess" : ToString(walk.end).begin();
    *why_incomplete = walk.complete ? nullptr : reason;
  }
  return walk.frame_count;
}
