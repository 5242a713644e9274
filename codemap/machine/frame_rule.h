// Reads an unwind rule off a symbolic frame.
//
// A value is often in several places at once, and a rule can name only one. These functions choose
// the place that is likely to last longest, which keeps tables short.
#pragma once

#include <optional>

#include "codemap/machine/symbolic_frame.h"

namespace vmp::machine {

// How to compute the stack address `cfa` from the frame's registers. None if it has been lost.
std::optional<Cfa> LocateCfa(const SymbolicFrame& frame, Value cfa);

// Where the return address, or the caller's value of a register, is. Undefined if it has been lost.
Location Locate(const SymbolicFrame& frame, Value wanted, Value cfa);

// None if the CFA or the return address has been lost.
std::optional<UnwindRule> RuleFor(const SymbolicFrame& frame, Value cfa);

// The walker reads no memory but the stack, so a slot elsewhere is of no use to a rule.
inline bool IsOnStack(const SymbolicFrame& frame, Value address) {
  return address.is_stack_address() || address.base == frame.sp().base;
}

}  // namespace vmp::machine
