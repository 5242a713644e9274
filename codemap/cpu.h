// Picks the CPU that is being compiled for, and the calling convention that goes with it.
//
// An ABI is a struct of constants. Besides kCalleeSaved, whose first register is the frame pointer,
// and kRedZoneSize, it lists the stack slots in which its compilers usually save registers, so that
// a rule can name one in kSlotBits bits. SlotOffset gives the distance from the return address to
// the slot with some code, and NearestSlotCode is its inverse wherever it has one. The lowest and
// the highest code are reserved. docs/porting.md lists the other members.
#pragma once

#include "codemap/address.h"

// IWYU pragma: begin_exports
#if defined(_WIN64) && (defined(__x86_64__) || defined(_M_X64))
#include "codemap/abi/win64_x86_64.h"
#include "codemap/cpu/x86_64.h"
namespace vmp::internal {
using Abi = Win64Abi;
}
#elif defined(__x86_64__)
#include "codemap/abi/sysv_x86_64.h"
#include "codemap/cpu/x86_64.h"
namespace vmp::internal {
using Abi = SysVAbi;
}
#elif defined(__aarch64__)
#include "codemap/abi/aapcs_aarch64.h"
#include "codemap/cpu/aarch64.h"
namespace vmp::internal {
using Abi = Aapcs64Abi;
}
#else
#error "vm_profiler supports x86-64 and AArch64 only"
#endif
// IWYU pragma: end_exports

namespace vmp {
namespace internal {

// Has a bit for each Register that a call preserves, other than the stack pointer.
inline constexpr uint64_t kCalleeSavedMask = [] {
  uint64_t mask = 0;
  for (const Register reg : Abi::kCalleeSaved) mask |= uint64_t{1} << Raw(reg);
  return mask;
}();

constexpr bool IsCalleeSaved(Register reg) { return (kCalleeSavedMask >> Raw(reg) & 1) != 0; }

}  // namespace internal

namespace cpu {

// The registers that a call preserves, with the frame pointer first.
inline constexpr std::array kCalleeSaved = internal::Abi::kCalleeSaved;
// How many bytes below the stack pointer survive a signal. A rule may read nothing lower.
inline constexpr int32_t kRedZoneSize = internal::Abi::kRedZoneSize;

// Removes the pointer-authentication code from a return address. An address that has none is
// returned as it is. Async-signal-safe.
constexpr Address StripSignature(Address return_address) {
  if (!internal::kSignsReturnAddresses || std::is_constant_evaluated()) return return_address;
  return Address(internal::WithoutSignature(return_address.value()));
}

}  // namespace cpu
}  // namespace vmp
