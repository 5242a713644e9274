#include "vm_profiler/os/raw_syscall.h"

namespace vmp::internal {

int64_t MakeRawSyscall(int64_t number, const std::array<uintptr_t, 6>& arguments) {
  int64_t result = 0;
  asm volatile(
      "mov x8, %1\n ldp x0, x1, [%2]\n ldp x2, x3, [%2, #16]\n ldp x4, x5, [%2, #32]\n"
      "svc #0\n mov %0, x0"
      : "=r"(result)
      : "r"(number), "r"(arguments.data())
      : "x0", "x1", "x2", "x3", "x4", "x5", "x8", "memory");
  return result;
}

}  // namespace vmp::internal
