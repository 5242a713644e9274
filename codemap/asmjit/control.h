// Part of RuleAssembler's implementation.
#pragma once

#include <cstdint>

namespace vmp::asmjit_support {

// Where control goes after an instruction.
enum class Control : uint8_t {
  kUnknown,  // Its effect on the frame cannot be followed.
  kGoesOn,
  kCall,
  kBranch,  // Conditionally.
  kJump,
  kEnds,  // A return or a trap.
};

}  // namespace vmp::asmjit_support
