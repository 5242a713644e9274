#pragma once

#include "codemap/cpu/aarch64.h"

namespace vmp::internal {

// Arm's convention for AArch64, which Linux follows. codemap/cpu.h explains the members.
struct Aapcs64Abi {
  static constexpr std::array kCalleeSaved = {Register::kX29, Register::kX19, Register::kX20,
                                              Register::kX21, Register::kX22, Register::kX23,
                                              Register::kX24, Register::kX25, Register::kX26,
                                              Register::kX27, Register::kX28};
  // The kernel writes a signal frame right below the stack pointer.
  static constexpr int32_t kRedZoneSize = 0;

  static constexpr bool kCallsStackProbes = false;
  static constexpr bool kRootReturnsToZero = false;

  // The frame pointer is saved right below the return address. GCC stores the other registers in
  // order above that pair (code 1), and other compilers push them in pairs below it (code 2).
  static constexpr size_t kSlotBits = 2;
  static constexpr int64_t SlotOffset(size_t callee_saved_index, size_t code) {
    const auto index = static_cast<int64_t>(callee_saved_index);
    if (index == 0) return -8;
    return code == 1 ? 8 * index : -8 * index - (index % 2) * 16;
  }
  static constexpr size_t NearestSlotCode(size_t /*callee_saved_index*/, int64_t offset) {
    return offset > 0 ? 1 : 2;
  }
};

}  // namespace vmp::internal
