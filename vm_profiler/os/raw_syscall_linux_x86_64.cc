#include "vm_profiler/os/raw_syscall.h"

namespace vmp::internal {

int64_t MakeRawSyscall(int64_t number, const std::array<uintptr_t, 6>& arguments) {
  asm volatile("mov 24(%4), %%r10\n mov 32(%4), %%r8\n mov 40(%4), %%r9\n syscall"
               : "+a"(number)
               : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(arguments.data())
               : "rcx", "r8", "r9", "r10", "r11", "memory");
  return number;
}

}  // namespace vmp::internal
