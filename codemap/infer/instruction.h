// The little that inference needs to know of an instruction, on any CPU.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "codemap/address.h"
#include "codemap/cpu.h"

namespace vmp::infer {

constexpr bool IsCalleeSaved(Register reg) {
  constexpr uint32_t kMask = [] {
    uint32_t mask = 0;
    for (const Register saved : cpu::kCalleeSaved) mask |= 1U << Raw(saved);
    return mask;
  }();
  return (kMask >> Raw(reg) & 1) != 0;
}

// A whole register, or the memory at a register plus an offset. Anything else is kNone.
struct Operand {
  enum class Kind : uint8_t { kNone, kRegister, kMemory };

  bool Is(Register other) const { return kind == Kind::kRegister && reg == other; }

  Kind kind = Kind::kNone;
  Register reg{};
  int32_t offset = 0;
};

struct Instruction {
  enum class Op : uint8_t {
    kOther,  // Overwrites `to` if that is memory.
    kNop,
    kSign,   // Adds a signature to an address, or takes it away.
    kMove,   // to = from
    kAdd,    // to = from.reg + from.offset
    kPush,   // from, to the bottom of `stack_bytes`
    kPop,    // to, from there
    kLeave,  // Moves the stack pointer to the frame pointer, and pops that.
    // Each of these ends a block.
    kCall,
    kReturn,  // To `from`, or else to what it pops.
    kJump,    // To `target`, or else to `from`.
    kBranch,  // Conditionally.
    kTrap,
  };
  static constexpr int32_t kNowhere = -1;

  uint32_t end() const { return offset + size; }
  bool ends_block() const { return op >= Op::kCall; }
  bool Clobbers(Register reg) const { return (clobbered >> Raw(reg) & 1) != 0; }
  bool loads() const {
    return op == Op::kPop || (op == Op::kMove && from.kind == Operand::Kind::kMemory);
  }
  bool Writes(Register reg) const {
    return to.Is(reg) || Clobbers(reg) || (loads() && second == reg);
  }

  uint32_t offset = 0;
  uint8_t size = 0;
  Op op = Op::kOther;
  bool is_direct = false;  // Of a call or a jump, wherever it leads.
  bool reads_below_frame_pointer = false;
  uint16_t stored_bytes = 0;
  uint16_t popped_bytes = 0;  // By a return.
  int16_t stack_bytes = kWordSize;
  std::optional<Register> second;  // Of a pair: it is loaded from or stored to the next word.
  uint32_t clobbered = 0;          // A bit for each Register that gets an unknown value.
  Operand to, from;
  // Offsets within the code:
  int32_t target = kNowhere;
  int32_t table = kNowhere;  // An address that it computes or indexes.
  int32_t data = kNowhere;   // A constant that it loads.
};

// How far an instruction moves the stack pointer, unless it sets it from something else.
inline std::optional<int32_t> StackChangeOf(const Instruction& instruction) {
  using Op = Instruction::Op;
  const bool sets_it = instruction.to.Is(cpu::kStackPointer);
  if (instruction.op == Op::kAdd && sets_it && instruction.from.reg == cpu::kStackPointer)
    return instruction.from.offset;
  if (sets_it || instruction.op == Op::kLeave || instruction.Clobbers(cpu::kStackPointer))
    return std::nullopt;
  if (instruction.op == Op::kPush) return -instruction.stack_bytes;
  return instruction.op == Op::kPop ? instruction.stack_bytes : 0;
}

// None if the bytes are no instruction that a program could run.
std::optional<Instruction> Decode(std::span<const uint8_t> code, Address address, uint32_t offset);

}  // namespace vmp::infer
