/* A VM in C that is built as MSVC would build it, against the DLL. There is no C library for that
 * target here, so it uses none. Its exit code is the line of a check that failed. */
#include <vm_profiler/vmp.h>

#define CHECK(condition) \
  if (!(condition)) return __LINE__

__declspec(dllimport) void ExitProcess(unsigned code);
__declspec(dllimport) void* GetStdHandle(unsigned number);
__declspec(dllimport) int WriteFile(void* file, const void* bytes, unsigned size, unsigned* written,
                                    void* overlapped);

static int Print(void* context, const char* bytes, size_t size) {
  unsigned written = 0;
  return !WriteFile(GetStdHandle((unsigned)-11), bytes, (unsigned)size, &written, context);
}

static const char kBytecode[2] = {0};

__declspec(noinline) static void Spin(void* turns) {
  for (volatile int64_t i = *(int64_t*)turns; i > 0;) i = i - 1;
}

__declspec(noinline) static void Interpret(void* turns) {
  vmp_stack* stack = vmp_current_stack(vmp_this_thread());
  vmp_interpreted_frame frame;
  vmp_push_interpreted_frame(stack, &frame, kBytecode, 0);
  vmp_set_position(&frame, kBytecode + 1);
  Spin(turns);
  vmp_pop_interpreted_frame(stack, &frame);
}

/* The frame pointer that an exit frame has must be the caller's own. */
__declspec(noinline) static int HasOwnFramePointer(void) {
  vmp_stack* stack = vmp_current_stack(vmp_this_thread());
  vmp_exit_frame frame;
  uintptr_t rbp = 0;
  vmp_push_exit_frame(stack, &frame);
  __asm__ volatile("mov %%rbp, %0" : "=r"(rbp)); /* Only the check needs Clang for this. */
  vmp_pop_exit_frame(stack, &frame);
  return frame.frame_pointer == rbp && frame.stack_pointer <= (uintptr_t)&frame;
}

static int Run(void) {
  static const vmp_region kRegion = {.size = sizeof kRegion,
                                     .code = (uintptr_t)kBytecode,
                                     .code_size = sizeof kBytecode,
                                     .function = {"run", "app.js", 5},
                                     .tier = VMP_INTERPRETED};
  int64_t turns = 3;
  vmp_report* report = NULL;
  vmp_profile* profile = NULL;
  CHECK(vmp_add_region(NULL, &kRegion, NULL) == VMP_OK);
  CHECK(HasOwnFramePointer());
  CHECK(vmp_verify(Interpret, &turns, NULL, &report) == VMP_OK);
  CHECK(vmp_write_report(report, Print, NULL) == VMP_OK);
  CHECK(vmp_report_steps(report) > 20 &&
        vmp_report_exact_steps(report) == vmp_report_steps(report));
  CHECK(vmp_stop(NULL) == VMP_WRONG_STATE && vmp_last_error()[0] == 'n');

  turns = 600000000;
  CHECK(vmp_register_this_thread("main") == VMP_OK && vmp_start(NULL) == VMP_OK);
  Interpret(&turns);
  CHECK(vmp_stop(&profile) == VMP_OK && vmp_save_profile(profile, "c.folded") == VMP_OK);
  return 0;
}

/* NOLINTNEXTLINE(misc-use-internal-linkage): it is the entry point. */
void Start(void) { ExitProcess((unsigned)Run()); }
