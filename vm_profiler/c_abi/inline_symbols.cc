// The inline functions of vmp.h as symbols, for languages that cannot read a C header.
#define VMP_NO_INLINE
#include <atomic>

#include "vm_profiler/this_frame.h"
#include "vm_profiler/vmp.h"

namespace {

// The caller's stack pointer, which is the lowest address in its frame. Its highest, which the
// inline functions use, cannot be known from here.
[[gnu::always_inline]] inline uintptr_t AddressInCallersFrame() {
  return (vmp::internal::AddressInThisFrame() + 1).value();
}

}  // namespace

void vmp_push_record(const void** head, vmp_link* link) {
  link->previous = *head;
  link->seal = vmp::Address::Of(link->previous).value() ^ vmp::Address::Of(link).value();
  std::atomic_ref(*head).store(link, std::memory_order_release);
}

void vmp_pop_record(const void** head, const vmp_link* link) {
  std::atomic_ref(*head).store(link->previous, std::memory_order_release);
}

// The record has no frame check, since that needs the caller's own return address.
[[gnu::noinline]] void vmp_push_interpreted_frame(vmp_stack* stack, vmp_interpreted_frame* frame,
                                                  const void* position,
                                                  uint8_t replaces_compiled_frame) {
  *frame = {.stack_address = AddressInCallersFrame(),
            .position = position,
            .replaces_compiled_frame = replaces_compiled_frame};
  vmp_push_record(&stack->interpreted_frames, &frame->link);
}

void vmp_set_position(vmp_interpreted_frame* frame, const void* position) {
  std::atomic_ref(frame->position).store(position, std::memory_order_relaxed);
}

void vmp_pop_interpreted_frame(vmp_stack* stack, const vmp_interpreted_frame* frame) {
  vmp_pop_record(&stack->interpreted_frames, &frame->link);
}

void vmp_push_label(vmp_stack* stack, vmp_label* label, const char* key, size_t key_size,
                    const char* value, size_t value_size) {
  *label = {{}, key, key_size, value, value_size};
  vmp_push_record(&stack->labels, &label->link);
}

void vmp_pop_label(vmp_stack* stack, const vmp_label* label) {
  vmp_pop_record(&stack->labels, &label->link);
}

void vmp_pop_exit_frame(vmp_stack* stack, const vmp_exit_frame* frame) {
  vmp_pop_record(&stack->exit_frames, &frame->link);
}

[[gnu::noinline]] void vmp_mark_outermost_frame(vmp_stack* stack) {
  std::atomic_ref(stack->outermost_frame).store(AddressInCallersFrame(), std::memory_order_release);
}
