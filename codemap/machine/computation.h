// The arithmetic that an Instruction leaves out. Working out a rule from a function's start does
// not need it. Following code from a sample does, to learn where a jump goes, and how far a stack
// pointer moves when the distance is in a register.
#pragma once

#include "codemap/machine/instruction.h"

namespace vmp::machine {

struct Computation {
  // The source is `from` if that is described, and otherwise `constant`.
  enum class Op : uint8_t {
    kNone,
    kCopy,        // to = source
    kMayCopy,     // The same, on some condition.
    kLoadGlobal,  // to = [constant]
    kAdd,         // to += source, and the rest likewise.
    kSubtract,
    kAnd,
    kShiftLeft,
    kShiftRight,
    // These two are for a call, a jump or a branch.
    kGoTo,        // It goes to `constant`.
    kGoToGlobal,  // It goes to [constant].
  };

  Op op = Op::kNone;
  bool is_32_bit = false;  // The result's upper half is zero.
  Register to{};
  Operand from;  // With kNone, it is where an indirect call goes.
  Address constant;
};

struct FullInstruction : Instruction {
  Computation computation;
};

}  // namespace vmp::machine
