#include "vm_profiler/os/raw_syscall.h"

namespace vmp::internal {

int64_t MakeRawSyscall(int64_t number, const std::array<uintptr_t, 4>& arguments) {
  asm volatile("mov %4, %%r10\n syscall"
               : "+a"(number)
               : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(arguments[3])
               : "rcx", "r10", "r11", "memory");
  return number;
}

}  // namespace vmp::internal
