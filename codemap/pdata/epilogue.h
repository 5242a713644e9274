// Unwind codes say nothing of epilogues. The ABI restricts their form instead, so that an unwinder
// can recognize one in the code: an instruction that frees the frame, pops, and a return or a jump.
//
// The system looks only ahead of an address that it knows to begin an instruction. A table has a
// rule for every byte, and a caller is looked up at the last byte of its call, which may look like
// anything. So this looks behind the address too. That also tells a tail call from a jump to a cold
// part of the same function, which the system cannot.
#pragma once

#include <optional>

#include "codemap/pdata/prologue.h"

namespace vmp::pdata {

// No epilogue reaches further than this from any of its bytes.
inline constexpr size_t kLongestEpilogue = 48;

// Returns the rule for the instruction at `code[at]`, if that is in an epilogue and the frame has
// been freed. Async-signal-safe.
std::optional<UnwindRule> RuleInEpilogue(const BuiltFrame& frame, std::span<const uint8_t> code,
                                         size_t at);

// Whether the last bytes of `code` could be a call. Async-signal-safe.
bool MayEndInCall(std::span<const uint8_t> code);

}  // namespace vmp::pdata
