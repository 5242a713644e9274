// These describe the function that they are inlined into.
#pragma once

#include <array>
#include <cstring>

#include "codemap/address.h"
#include "codemap/compiler.h"
#include "codemap/cpu.h"

#if defined(_MSC_VER)
#include "codemap/cpu/this_frame_msvc.h"
#elif defined(__x86_64__)
#include "codemap/cpu/this_frame_x86_64.h"
#elif defined(__aarch64__)
#include "codemap/cpu/this_frame_aarch64.h"
#endif

namespace vmp::internal {

// The highest byte of the frame, which is there for as long as any of it is.
VMP_ALWAYS_INLINE Address AddressInThisFrame() { return Address::Of(VMP_CFA()) - 1; }

// Tells a machine frame from a later one in the same place, by the low half of its return address.
// The other three bytes are a hash of the place. They show that a check was written at all, since a
// record that generated code fills in has junk here. vmp.h computes the same.
using FrameCheck = std::array<uint8_t, 7>;

constexpr uint64_t FrameCheckBits(Address in_frame, Address return_address) {
  return (return_address.value() & 0xffffffff) | (((in_frame.value() >> 3) ^ 0xa5c396) & 0xffffff)
                                                     << 32;
}

VMP_ALWAYS_INLINE FrameCheck CheckOfThisFrame() {
  const uint64_t bits = FrameCheckBits(AddressInThisFrame(), Address::Of(VMP_RETURN_ADDRESS()));
  FrameCheck check;
  std::memcpy(check.data(), &bits, check.size());
  return check;
}

struct FramePoint {
  Address pc, sp, fp;
};

// The frame's registers, as if it had made a call here that returns to `pc`.
VMP_ALWAYS_INLINE FramePoint ThisFramePoint() {
  uintptr_t pc = 0;
  uintptr_t sp = 0;
  uintptr_t fp = 0;
  ReadFrameRegisters(pc, sp, fp);
  return {Address(pc), Address(sp), Address(fp)};
}

}  // namespace vmp::internal
