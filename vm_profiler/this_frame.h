// These describe the function that they are inlined into.
#pragma once

#include <array>
#include <cstring>

#include "codemap/address.h"
#include "codemap/cpu.h"

#if defined(__x86_64__)
#include "codemap/cpu/this_frame_x86_64.h"
#elif defined(__aarch64__)
#include "codemap/cpu/this_frame_aarch64.h"
#endif

namespace vmp::internal {

// The highest byte of the frame, which is there for as long as any of it is.
[[gnu::always_inline]] inline Address AddressInThisFrame() {
  return Address::Of(__builtin_dwarf_cfa()) - 1;
}

// Tells a machine frame from a later one in the same place, by the low half of its return address.
// The other three bytes are a hash of the place. They show that a check was written at all, since a
// record that generated code fills in has junk here. vmp.h computes the same.
using FrameCheck = std::array<uint8_t, 7>;

constexpr uint64_t FrameCheckBits(Address in_frame, Address return_address) {
  return (return_address.value() & 0xffffffff) | (((in_frame.value() >> 3) ^ 0xa5c396) & 0xffffff)
                                                     << 32;
}

[[gnu::always_inline]] inline FrameCheck CheckOfThisFrame() {
  const uint64_t bits =
      FrameCheckBits(AddressInThisFrame(), Address::Of(__builtin_return_address(0)));
  FrameCheck check;
  std::memcpy(check.data(), &bits, check.size());
  return check;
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
