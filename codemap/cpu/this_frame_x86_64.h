#pragma once

#include <cstdint>

namespace vmp::internal {

[[gnu::always_inline]] inline void ReadFrameRegisters(uintptr_t& pc, uintptr_t& sp, uintptr_t& fp) {
  asm volatile("mov %%rbp, %2\n mov %%rsp, %1\n lea 0(%%rip), %0"
               : "=a"(pc), "=c"(sp), "=d"(fp)
               :
               : "memory");
}

}  // namespace vmp::internal
