#pragma once

#include <cstdint>

#include "codemap/address.h"

namespace jit_test_vm {

// The kinds of instruction sequence that the JIT emits, so that a test can show that it has
// verified every one.
enum class Sequence : uint8_t {
  kStub,
  kPrologue,
  kEpilogue,
  kMove,
  kArithmetic,
  kDivision,
  kComparison,
  kBranch,
  kCheckCallee,
  kDirectCall,
  kIndirectCall,
  kTailCallArguments,
  kLoadLinks,
  kDropAdaptor,
  kDirectShuffle,
  kIndirectShuffle,
  kRaise,
  kTrace,
  kCountHeat,
  kTierUp,
  kGuardCallee,
  kDeoptimize,
  kPendingTailCall,
  kOsrEntry,
  kOsrTailCall,
  kOsrDeoptimize,
  kCount,
};

// A sequence lasts until the next one starts.
struct SequenceStart {
  vmp::CodeOffset offset;
  Sequence kind;
};

}  // namespace jit_test_vm
