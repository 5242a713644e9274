#pragma once

#include "codemap/cpu/x86_64.h"

namespace vmp::internal {

// The System V convention for x86-64, which Linux follows. codemap/cpu.h explains the members.
struct SysVAbi {
  static constexpr std::array kCalleeSaved = {Register::kRbp, Register::kRbx, Register::kR12,
                                              Register::kR13, Register::kR14, Register::kR15};
  // The kernel writes a signal frame this many bytes below the stack pointer, so anything lower is
  // lost by the time a handler runs.
  static constexpr int32_t kRedZoneSize = 128;

  static constexpr bool kCallsStackProbes = false;
  static constexpr bool kRootReturnsToZero = false;

  // Prologues push registers, so a slot's code is its distance in words below the return address.
  static constexpr size_t kSlotBits = 4;
  static constexpr int64_t SlotOffset(size_t /*callee_saved_index*/, size_t code) {
    return -8 * static_cast<int64_t>(code);
  }
  static constexpr size_t NearestSlotCode(size_t /*callee_saved_index*/, int64_t offset) {
    return static_cast<size_t>(-offset / 8);
  }
};

}  // namespace vmp::internal
