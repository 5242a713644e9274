#include "vm_profiler/os/raw_syscall_linux.h"

namespace vmp::internal {

int64_t MakeRawSyscall(int64_t number, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d,
                       uintptr_t e, uintptr_t f) {
  int64_t result = 0;
  asm volatile(
      "mov x8, %1\n mov x0, %2\n mov x1, %3\n mov x2, %4\n mov x3, %5\n mov x4, %6\n mov x5, %7\n"
      "svc #0\n mov %0, x0"
      : "=r"(result)
      : "r"(number), "r"(a), "r"(b), "r"(c), "r"(d), "r"(e), "r"(f)
      : "x0", "x1", "x2", "x3", "x4", "x5", "x8", "memory");
  return result;
}

}  // namespace vmp::internal
