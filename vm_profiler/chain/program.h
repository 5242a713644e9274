// A FrameChain, compiled for a stack machine. It is plain data with no pointers, so that another
// process can read it. That process need not trust it: the evaluator is safe on any bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "codemap/address.h"

namespace vmp::internal {

// The expressions of a FrameChain.
enum class ChainField : uint8_t {
  kHead,
  kNext,
  kFunction,
  kPosition,
  kStackAddress,
  kName,
  kFile,
  kFirstLine,
  kLine,
  kIdentity,
};
inline constexpr size_t kChainFieldCount = Raw(ChainField::kIdentity) + 1;

// The variables that the reader sets. A chain's own are numbered after these.
enum class ChainVariable : uint8_t { kFrame, kFunction, kPosition, kThreadPointer, kPc, kFirstOwn };
inline constexpr size_t kChainVariableCount = 32;
inline constexpr size_t kChainStackDepth = 16;

// "Top" is the top of the stack. Where nothing else is said, an operation replaces its one or two
// arguments with its result.
enum class ChainOp : uint8_t {
  kReturn,
  kConstant,        // Pushes the operand.
  kShiftIn,         // Appends the operand to top's bits, to make a constant that is wider.
  kVariable,        // Pushes the variable that the operand numbers.
  kRegister,        // Likewise for a register.
  kAssign,          // Copies top to the variable.
  kDrop,            //
  kJump,            // To the instruction that the operand numbers.
  kJumpIfZero,      // The same if top, which it pops, is zero.
  kLoad,            // The operand is the size in bytes.
  kSignExtend,      // Likewise.
  kReadable,        //
  kRequire,         // Fails if top is zero.
  kText,            // Appends the bytes at an address, of a given number.
  kTerminatedText,  // Appends those up to a NUL.
  kByte,            // Appends the operand, and leaves the stack alone.
  kCharacter,       // Appends a code point, as UTF-8.
  kDecimal,         //
  kNot,             //
  // The rest take two arguments.
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kRemainder,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
};

struct ChainInstruction {
  static constexpr int kOperandBits = 24;

  ChainOp op : 8 = ChainOp::kReturn;
  uint32_t operand : kOperandBits = 0;
};

struct ChainProgram {
  static constexpr size_t kMostInstructions = 4096;

  uint64_t fingerprint = 0;  // A hash of the rest. It is never zero.
  // Where each field's code begins. Instruction 0 returns zero, and stands for a field left empty.
  std::array<uint32_t, kChainFieldCount> starts{};
  std::array<ChainInstruction, kMostInstructions> code{};
};

// Mixes a value into a hash. Async-signal-safe.
constexpr uint64_t MixIn(uint64_t hash, uint64_t value) {
  constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  const uint64_t product = (hash ^ value) * kOddMultiplier;
  return (product ^ product >> 32) * kOddMultiplier + 1;
}

}  // namespace vmp::internal
