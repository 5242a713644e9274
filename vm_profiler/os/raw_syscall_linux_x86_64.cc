#include "vm_profiler/os/raw_syscall_linux.h"

namespace vmp::internal {

int64_t MakeRawSyscall(int64_t number, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d,
                       uintptr_t e, uintptr_t f) {
  asm volatile("mov %4, %%r10\n mov %5, %%r8\n mov %6, %%r9\n syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "rm"(d), "rm"(e), "rm"(f)
               : "rcx", "r8", "r9", "r10", "r11", "memory");
  return number;
}

}  // namespace vmp::internal
