/* A toy interpreter, whose frames are a chain on the heap. docs/interpreters.md explains it. */
#include <stdio.h>
#include <stdlib.h>

#include "vm_profiler/vmp.h"

/* NOLINTBEGIN(readability-identifier-naming): this is C. */

/* 's' spins, a digit calls that function, and the end of the text returns. Each takes a line. */
struct function {
  const char* name;
  const char* code;
  uint32_t first_line;
};

struct frame {
  struct frame* caller;
  const struct function* function; /* NULL in an entry frame. */
  const char* next;
};

static __thread struct frame* newest __attribute__((tls_model("initial-exec")));

static const struct function functions[] = {
    {"run", "11", 1}, {"work", "s2", 5}, {"spin", "sss", 9}};

static void make_newest(struct frame* frame) {
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  newest = frame;
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

static void push(const struct function* function) {
  struct frame* frame = malloc(sizeof *frame);
  if (frame == NULL) abort();
  *frame = (struct frame){newest, function, function->code};
  make_newest(frame);
}

__attribute__((noinline)) static void interpret(const struct function* function) {
  struct frame entry = {newest, NULL, NULL};
  make_newest(&entry);
  push(function);
  while (newest != &entry) {
    struct frame* frame = newest;
    const char instruction = *frame->next++;
    if (instruction == '\0') {
      make_newest(frame->caller);
      free(frame);
    } else if (instruction == 's') {
      for (volatile int turns = 0; turns < 30000000; turns++)
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
    } else {
      push(&functions[instruction - '0']);
    }
  }
  make_newest(entry.caller);
}

static vmp_status describe_frames(void) {
  const vmp_constant constants[] = {
      {"NEWEST", (uintptr_t)&newest - (uintptr_t)__builtin_thread_pointer()},
      {"CALLER", offsetof(struct frame, caller)},
      {"FUNCTION", offsetof(struct frame, function)},
      {"NEXT", offsetof(struct frame, next)},
      {"NAME", offsetof(struct function, name)},
      {"CODE", offsetof(struct function, code)},
      {"FIRST_LINE", offsetof(struct function, first_line)},
  };
  const vmp_frame_chain chain = {
      .size = sizeof chain,
      .constants = constants,
      .constant_count = sizeof constants / sizeof *constants,
      .head = "[thread_pointer + NEWEST]",
      .next = "[frame + CALLER]",
      .function = "[frame + FUNCTION]",
      .position = "[frame + NEXT] - [function + CODE]",
      .stack_address = "function ? 0 : frame",
      .name = "text([function + NAME])",
      .file = "text(\"toy.txt\")",
      .first_line = "u32[function + FIRST_LINE]",
      .line = "u32[function + FIRST_LINE] + position",
  };
  return vmp_add_frame_chain(&chain);
}

int main(void) {
  if (describe_frames() != VMP_OK) {
    fprintf(stderr, "%s\n", vmp_last_error());
    return 1;
  }
  interpret(&functions[0]);
  return 0;
}

/* NOLINTEND(readability-identifier-naming) */
