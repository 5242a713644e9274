#pragma once

#include <cstdint>

namespace vmp::internal {

[[gnu::always_inline]] inline void ReadFrameRegisters(uintptr_t& pc, uintptr_t& sp, uintptr_t& fp) {
  // Like a call, it overwrites the link register, and so the function must have saved that.
  asm volatile("mov x16, x29\n adr %0, 1f\n mov %1, sp\n mov %2, x16\n 1:"
               : "=r"(pc), "=r"(sp), "=r"(fp)
               :
               : "x16", "x30", "memory");
}

}  // namespace vmp::internal
