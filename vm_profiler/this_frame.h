// These describe the function that they are inlined into.
#pragma once

#include <array>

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

// A check on its way into a record. Each copy of seven bytes is two loads that overlap, which stall
// on the stores before them. So the check stays in a register until it is stored in its place.
struct PendingFrameCheck {
  VMP_ALWAYS_INLINE operator FrameCheck() const {
    const auto byte = [this](int index) { return static_cast<uint8_t>(bits >> 8 * index); };
    return {byte(0), byte(1), byte(2), byte(3), byte(4), byte(5), byte(6)};
  }

  uint64_t bits;
};

VMP_ALWAYS_INLINE PendingFrameCheck CheckOfThisFrame() {
  return {FrameCheckBits(AddressInThisFrame(), Address::Of(VMP_RETURN_ADDRESS()))};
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
