/* The first vmp_walk of a process must get through the C library, which has no frame pointers. A
 * signal handler cannot load unwind tables, so the one call before it must have loaded them. The
 * argument picks that call. Nothing else may use a code map first, or it would hide a failure. */
#define _GNU_SOURCE
#include "tests/compat/c/support.h"

static uintptr_t return_into_qsort;

static int Compare(const void* left, const void* right) {
  (void)left, (void)right;
  return_into_qsort = (uintptr_t)__builtin_return_address(0);
  WalkHere();
  return 0;
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  if (strcmp(argv[1], "vmp_start") == 0) {
    CHECK_OK(vmp_start(NULL));
  } else if (strcmp(argv[1], "vmp_refresh_native_code") == 0) {
    CHECK_OK(vmp_refresh_native_code(NULL));
  } else {
    CHECK(strcmp(argv[1], "vmp_code_map_new") == 0);
    walk.map = vmp_code_map_new();
    CHECK(walk.map != NULL);
  }
  int numbers[] = {2, 1};
  qsort(numbers, 2, sizeof numbers[0], Compare);

  CHECK(walk.why_incomplete == NULL);
  const vmp_frame* in_qsort = FrameAt(return_into_qsort);
  const vmp_frame* below_main = FrameAt((uintptr_t)__builtin_return_address(0));
  CHECK(in_qsort != NULL && below_main != NULL && in_qsort < below_main);
  for (size_t i = 0; i < walk.count; ++i) {
    const vmp_frame* frame = &walk.frames[i];
    CHECK(frame->kind == (i == 0 ? VMP_FRAME_INTERRUPTED : VMP_FRAME_CALLER));
    CHECK(frame->link == VMP_LINK_EXACT && frame->region != 0 && frame->replaced == 0);
  }
  return 0;
}
