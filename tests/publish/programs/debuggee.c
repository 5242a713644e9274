/* Runs generated code for a debugger to look at. */
#define _GNU_SOURCE
#include "tests/publish/programs/small_jit.h"

/* NOLINTNEXTLINE(misc-use-internal-linkage): llvm_host.c calls it too. */
__attribute__((noinline)) void Reached(long stage) { __asm__ volatile("" : : "r"(stage)); }

/* llvm_host.c defines this. */
__attribute__((weak)) void RunHostsOwnJit(void);

int main(void) {
  SmallJit jit = Compile();
  if (RunHostsOwnJit != NULL) RunHostsOwnJit();
  if (getenv("LEAVE_IT_OFF") != NULL) return 0;
  CHECK(vmp_start_gdb_jit() == VMP_OK);
  EntryOf (&jit)(Reached, 1);
  if (RunHostsOwnJit != NULL) RunHostsOwnJit();
  Move(&jit);
  EntryOf (&jit)(Reached, 2);
  CHECK(vmp_remove_region(NULL, jit.outer) == VMP_OK);
  EntryOf (&jit)(Reached, 3);
  vmp_stop_gdb_jit();
  EntryOf (&jit)(Reached, 4);
  return 0;
}
