#pragma once

#include "codemap/cpu/x86_64.h"

namespace vmp::internal {

// Microsoft's convention for x86-64. codemap/cpu.h explains the members.
struct Win64Abi {
  static constexpr std::array kCalleeSaved = {Register::kRbp, Register::kRbx, Register::kRsi,
                                              Register::kRdi, Register::kR12, Register::kR13,
                                              Register::kR14, Register::kR15};
  static constexpr int32_t kRedZoneSize = 0;

  // A stack grows only when its guard page is touched. So before a function takes more than a page,
  // it calls a probe, with the size in rax.
  static constexpr bool kCallsStackProbes = true;

  // The first function on a thread's or a fiber's stack has zero for its return address.
  static constexpr bool kRootReturnsToZero = true;

  // A prologue pushes registers, or stores them in the home space: four words that the caller
  // leaves free above the return address. The first codes count words below the return address,
  // and the last four count words above it.
  static constexpr size_t kSlotBits = 4;
  static constexpr int64_t kPushedSlots = 10;
  static constexpr int64_t SlotOffset(size_t /*callee_saved_index*/, size_t code) {
    const auto words = static_cast<int64_t>(code);
    return words <= kPushedSlots ? -8 * words : 8 * (words - kPushedSlots);
  }
  static constexpr size_t NearestSlotCode(size_t /*callee_saved_index*/, int64_t offset) {
    return static_cast<size_t>(offset < 0 ? -offset / 8 : kPushedSlots + offset / 8);
  }
};

}  // namespace vmp::internal
