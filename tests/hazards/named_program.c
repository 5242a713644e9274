/* Usage: named_program [DIRECTORY [wait]]
 * Spins in main, Outer, Work and Inlined. First it changes its directory, and waits for a line, if
 * it is asked to. With LOADS_PROFILER, Outer interprets a script. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifdef LOADS_PROFILER
#include "vm_profiler/vmp.h"
#define LOADED(name) (__extension__(__typeof__(name)*) dlsym(library, #name))
#endif

static inline __attribute__((always_inline)) void Inlined(void) {
  for (volatile int i = 0; i < 1000000; i = i + 1) {
  }
}

static __attribute__((noinline)) void Work(void) {
  for (const clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;) Inlined();
}

static __attribute__((noinline)) int Outer(void) {
#ifdef LOADS_PROFILER
  static const char kBytecode[8];
  void* library = dlopen(getenv("PROFILER"), RTLD_NOW);
  const vmp_region region = {.size = sizeof region,
                             .code = (uintptr_t)kBytecode,
                             .code_size = sizeof kBytecode,
                             .function = {"script"},
                             .tier = VMP_INTERPRETED};
  LOADED(vmp_add_region)(NULL, &region, NULL);
  vmp_stack* stack = LOADED(vmp_current_stack)(LOADED(vmp_this_thread)());
  vmp_interpreted_frame frame;
  vmp_push_interpreted_frame(stack, &frame, kBytecode, 0);
  Work();
  vmp_pop_interpreted_frame(stack, &frame);
#else
  Work();
#endif
  return getpid() > 0;
}

int main(int argc, char** argv) {
  if (argc > 1 && chdir(argv[1]) != 0) return 1;
  if (argc > 2 && (write(STDOUT_FILENO, "\n", 1) != 1 || getchar() == EOF)) return 1;
  return Outer() - 1;
}
