/* Spends half of its time in generated code that was added before the jitdump began, and half in
 * that code after a move. */
#define _GNU_SOURCE
#include <time.h>

#include "tests/publish/programs/small_jit.h"

static void DoNothing(long argument) { (void)argument; }

static inline __attribute__((always_inline)) void Spin(const SmallJit* jit) {
  for (const clock_t end = clock() + CLOCKS_PER_SEC / 3; clock() < end;) {
    for (int i = 0; i < 100; ++i) EntryOf(jit)(DoNothing, 0);
  }
}

/* NOLINTBEGIN(misc-use-internal-linkage): the compiler must not clone or rename these. */
__attribute__((noinline)) void Earlier(const SmallJit* jit) { Spin(jit); }
__attribute__((noinline)) void Moved(const SmallJit* jit) {
  Spin(jit);
  __asm__ volatile("nop"); /* Keeps the compiler from merging the two functions. */
}
/* NOLINTEND(misc-use-internal-linkage) */

int main(void) {
  SmallJit jit = Compile();
  /* This maps libc's file a second time, which must not confuse perf. */
  CHECK(vmp_refresh_native_code(NULL) == VMP_OK);
  CHECK(vmp_start_jitdump() == VMP_OK);
  Earlier(&jit);
  vmp_stop_jitdump();
  CHECK(vmp_start_jitdump() == VMP_OK);
  Move(&jit);
  Moved(&jit);
  return 0;
}
