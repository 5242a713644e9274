#pragma once

#include "vm_profiler/this_frame.h"

namespace vmp::internal {

// The caller's registers, as they will be when the function that this is inlined into returns.
[[gnu::always_inline]] inline FramePoint CallersFramePoint() {
  // Asking for the frame's address makes the function save the frame pointer. On AArch64 it then
  // points at the saved value. On x86-64 it is pushed first, but Win64 may point it elsewhere.
  [[maybe_unused]] const auto* const volatile frame =
      static_cast<const Address*>(__builtin_frame_address(0));
  const Address cfa = Address::Of(__builtin_dwarf_cfa());
  const Address* const record =
      cpu::kLinkRegister ? frame : (cfa - 2 * kWordSize).As<const Address>();
  return {cpu::StripSignature(Address::Of(__builtin_return_address(0))), cfa, *record};
}

}  // namespace vmp::internal
