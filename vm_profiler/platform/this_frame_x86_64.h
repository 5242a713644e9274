// These describe the function that they are inlined into.
#pragma once

#include <cstdint>

#include "codemap/address.h"

namespace vmp::internal {

// An address that lies within the frame at each of the function's instructions: the last byte of
// its return address.
[[gnu::always_inline]] inline Address AddressInThisFrame() {
  return Address::Of(__builtin_dwarf_cfa()) - 1;
}

struct FramePoint {
  Address pc, sp, fp;
};

// The frame's registers, as if it had made a call here that returns to `pc`.
[[gnu::always_inline]] inline FramePoint ThisFramePoint() {
  uintptr_t pc = 0;
  uintptr_t sp = 0;
  uintptr_t fp = 0;
  asm volatile("mov %%rbp, %2\n mov %%rsp, %1\n lea 0(%%rip), %0"
               : "=a"(pc), "=c"(sp), "=d"(fp)
               :
               : "memory");
  return {Address(pc), Address(sp), Address(fp)};
}

// The caller's registers, as they will be when this function returns.
[[gnu::always_inline]] inline FramePoint CallersFramePoint() {
  return {Address::Of(__builtin_return_address(0)), Address::Of(__builtin_dwarf_cfa()),
          *static_cast<const Address*>(__builtin_frame_address(0))};
}

}  // namespace vmp::internal
