/* A VM in C99, through every part of the C interface. It prints a folded profile. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <vm_profiler/vmp.h>

#define CHECK(condition)                                                           \
  if (!(condition)) {                                                              \
    fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, vmp_last_error()); \
    exit(1);                                                                       \
  }

/* push rbp; mov rbp, rsp; 1: dec rdi; jnz 1b; leave; ret */
static const unsigned char kSpin[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
                                      0xcf, 0x75, 0xfb, 0xc9, 0xc3};
static const char kBytecode[2];
static void (*spin)(long turns);
static vmp_thread* thread;

static int Print(void* file, const char* bytes, size_t size) {
  return fwrite(bytes, 1, size, file) != size;
}

/* A focus cuts off the function's callers, and a view of scripts leaves out native code. */
static void CheckViews(const vmp_profile* profile) {
  vmp_view view = {.size = sizeof view, .script_only = 1, .function = "spin"};
  vmp_profile* viewed = NULL;
  vmp_sample_info sample = {.size = sizeof sample};
  vmp_frame_info frame = {.size = sizeof frame};
  CHECK(vmp_apply_view(profile, &view, &viewed) == VMP_OK &&
        vmp_profile_sample(viewed, 0, 0, &sample) == VMP_OK);
  for (vmp_stack_id stack = sample.stack; stack != 0; stack = frame.caller)
    CHECK(vmp_profile_frame(viewed, stack, &frame) == VMP_OK && frame.tier != VMP_NATIVE);
  CHECK(frame.function.name != NULL && strcmp(frame.function.name, "spin") == 0);
  vmp_profile_free(viewed);
  view.function = "absent";
  CHECK(vmp_apply_view(profile, &view, &viewed) == VMP_NOT_FOUND);
}

static void RegisterSpin(uint32_t return_offset) {
  const uint32_t offsets[] = {0, 1, 4, return_offset};
  const vmp_layout layout = {.size = sizeof layout, .kind = VMP_FRAME_POINTER_FUNCTION};
  const vmp_inlined_call call = {.callee = {"step", "app.js", 9}, .call_line = 2};
  const vmp_position position = {.offset = 4, .line = 10, .inlined_call = 1};
  vmp_rules_builder* builder = vmp_rules_builder_new();
  vmp_rules* rules = NULL;
  CHECK(vmp_rules_add_layout(builder, &layout, offsets, 4) == VMP_OK);
  CHECK(vmp_rules_build(builder, &rules) == VMP_OK);
  const vmp_region region = {.size = sizeof region,
                             .code = (uintptr_t)spin,
                             .code_size = sizeof kSpin,
                             .function = {"spin", "app.js", 1},
                             .tier = VMP_OPTIMIZED,
                             .rules = rules,
                             .positions = &position,
                             .position_count = 1,
                             .inlined_calls = &call,
                             .inlined_call_count = 1};
  CHECK(vmp_add_region(NULL, &region, NULL) == VMP_OK);
  vmp_rules_free(rules);
  vmp_rules_builder_free(builder);
}

static void Interpret(void* turns) {
  vmp_stack* stack = vmp_current_stack(thread);
  vmp_interpreted_frame frame;
  vmp_push_interpreted_frame(stack, &frame, kBytecode, 0);
  vmp_set_position(&frame, kBytecode + 1);
  spin(*(long*)turns);
  vmp_pop_interpreted_frame(stack, &frame);
}

static uint64_t WrongSteps(void) {
  long turns = 3;
  vmp_report* report = NULL;
  CHECK(vmp_verify(Interpret, &turns, NULL, &report) == VMP_OK);
  const uint64_t wrong = vmp_report_steps(report) - vmp_report_exact_steps(report);
  vmp_report_free(report);
  return wrong;
}

static void CheckErrors(void) {
  struct {
    vmp_options known;
    int from_a_later_release;
  } newer = {{.size = sizeof newer}, 1};
  const vmp_options unsized = {0};
  const vmp_rule nonsense = {.size = sizeof nonsense, .cfa = {VMP_IN_REGISTER, 7, 8}};
  CHECK(vmp_start(&unsized) == VMP_INVALID_ARGUMENT && strstr(vmp_last_error(), "size is not set"));
  CHECK(vmp_start(&newer.known) == VMP_INVALID_ARGUMENT &&
        strstr(vmp_last_error(), "this release"));
  CHECK(vmp_stop(NULL) == VMP_WRONG_STATE);
  CHECK(vmp_remove_region(NULL, 123456) == VMP_NOT_FOUND);
  CHECK(vmp_add_region(NULL, NULL, NULL) == VMP_INVALID_ARGUMENT);
  CHECK(vmp_add_arena(NULL, 4096, 4096, NULL, &nonsense, NULL) == VMP_INVALID_ARGUMENT &&
        strstr(vmp_last_error(), "return address"));
}

static vmp_stack fiber_stack;
static const char* why_incomplete = "not walked";
static vmp_stack_copy fiber_copy = {.size = sizeof fiber_copy};
static size_t frames_in_place;

static void WalkInHandler(int signal, siginfo_t* info, void* ucontext) {
  static char buffer[1 << 16];
  vmp_frame frames[64];
  (void)signal, (void)info;
  frames_in_place = vmp_walk(NULL, ucontext, thread, frames, 64, &why_incomplete);
  if (frames_in_place < 6) why_incomplete = "too short";
  CHECK(vmp_copy_stack(ucontext, thread, buffer, sizeof buffer, &fiber_copy) == VMP_OK);
}

/* The fiber has ended by now. */
static void WalkTheFibersCopy(void) {
  vmp_frame frames[64];
  CHECK(vmp_walk_copy(NULL, &fiber_copy, frames, 64, &why_incomplete) == frames_in_place);
  CHECK(why_incomplete == NULL && frames[1].provenance == VMP_PROVENANCE_COMPILER);
  fiber_copy.byte_count = 0;
  CHECK(vmp_walk_copy(NULL, &fiber_copy, frames, 64, &why_incomplete) == 1);
  CHECK(why_incomplete != NULL && strcmp(why_incomplete, "stack copy ended") == 0);
}

static void Fiber(void) {
  vmp_mark_outermost_frame(&fiber_stack);
  CHECK(raise(SIGUSR1) == 0);
}

static void WalkOutOfAFiber(void) {
  static char memory[1 << 16];
  static ucontext_t resumer;
  static ucontext_t fiber;
  const struct sigaction action = {.sa_sigaction = WalkInHandler, .sa_flags = SA_SIGINFO};
  vmp_exit_frame resumed_from;
  sigaction(SIGUSR1, &action, NULL);
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = memory, .ss_size = sizeof memory};
  fiber.uc_link = &resumer;
  makecontext(&fiber, Fiber, 0);
  fiber_stack = (vmp_stack){.low = (uintptr_t)memory, .bytes = sizeof memory};
  vmp_begin_resume(thread, &fiber_stack, &resumed_from);
  swapcontext(&resumer, &fiber);
  vmp_end_resume(thread, &resumed_from);
  CHECK(why_incomplete == NULL);
  WalkTheFibersCopy();
}

int main(void) {
  void* code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, kSpin, sizeof kSpin);
  mprotect(code, 4096, PROT_READ | PROT_EXEC);
  spin = (void (*)(long))(uintptr_t)code;
  thread = vmp_this_thread();
  const vmp_region bytecode = {.size = sizeof bytecode,
                               .code = (uintptr_t)kBytecode,
                               .code_size = sizeof kBytecode,
                               .function = {"run", "app.js", 5},
                               .tier = VMP_INTERPRETED};
  CHECK(vmp_add_region(NULL, &bytecode, NULL) == VMP_OK);
  CheckErrors();
  RegisterSpin(9);
  CHECK(WrongSteps() == 1);
  RegisterSpin(10);
  CHECK(WrongSteps() == 0);
  WalkOutOfAFiber();
  vmp_rules* inferred = NULL;
  size_t unsure = 1;
  CHECK(vmp_infer_rules(kSpin, sizeof kSpin, (uintptr_t)code, NULL, &inferred, &unsure) == VMP_OK &&
        unsure == 0);
  vmp_rules_free(inferred);
  CHECK(vmp_register_eh_frame(NULL) == VMP_INVALID_ARGUMENT);

  long turns = 300000000;
  const vmp_marker marker = {
      .size = sizeof marker, .name = "Run", .start_ns = vmp_now_ns(), .with_stack = 1};
  vmp_label label;
  vmp_profile* profile = NULL;
  vmp_profile* cut = NULL;
  CHECK(vmp_register_this_thread("main") == VMP_OK && vmp_start(NULL) == VMP_OK);
  vmp_push_label(vmp_current_stack(thread), &label, "isolate", 7, "a", 1);
  Interpret(&turns);
  vmp_pop_label(vmp_current_stack(thread), &label);
  CHECK(vmp_add_marker(&marker) == VMP_OK && vmp_set_counter("heap", 1, VMP_BYTES) == VMP_OK);
  CHECK(vmp_stop(&profile) == VMP_OK && vmp_cut_to_label(profile, "isolate", "a", &cut) == VMP_OK);
  CHECK(vmp_export(cut, ".folded", Print, stdout) == VMP_OK &&
        vmp_summarize(cut, Print, stderr) == VMP_OK);
  CheckViews(cut);
  vmp_profile_free(profile);
  vmp_profile_free(cut);
  return 0;
}
