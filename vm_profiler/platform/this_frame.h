// These describe the function that they are inlined into.
#pragma once

#include "codemap/address.h"
#include "codemap/cpu.h"

#if defined(__x86_64__)
#include "vm_profiler/platform/this_frame_x86_64.h"
#elif defined(__aarch64__)
#include "vm_profiler/platform/this_frame_aarch64.h"
#endif

namespace vmp::internal {

// The highest byte of the frame, which is there for as long as any of it is.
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
  ReadFrameRegisters(pc, sp, fp);
  return {Address(pc), Address(sp), Address(fp)};
}

// The caller's registers, as they will be when this function returns.
[[gnu::always_inline]] inline FramePoint CallersFramePoint() {
  return {cpu::StripSignature(Address::Of(__builtin_return_address(0))),
          Address::Of(__builtin_dwarf_cfa()),
          *static_cast<const Address*>(__builtin_frame_address(0))};
}

}  // namespace vmp::internal
