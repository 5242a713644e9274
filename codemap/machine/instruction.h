// What one instruction does to the general registers, the stack and the flow of control, in terms
// that are the same on every CPU. Inference, RuleAssembler and the verifier all work from this.
//
// Unwinding depends only on where whole words go: the stack pointer, the return address and the
// saved registers. So moves of whole words and additions of constants are described exactly, and
// any other instruction is described only by what it overwrites.
#pragma once

#include <cstdint>
#include <optional>

#include "codemap/address.h"
#include "codemap/cpu.h"

namespace vmp::machine {

// Has one bit for each Register.
using RegisterMask = uint32_t;
constexpr RegisterMask MaskOf(Register reg) { return RegisterMask{1} << Raw(reg); }

struct Operand {
  enum class Kind : uint8_t {
    kNone,           // No operand, or one that is not described, such as a constant or a global.
    kRegister,       // All 64 bits of `reg`.
    kMemory,         // [reg + offset]
    kIndexedMemory,  // [reg + index * scale + offset]
  };

  static Operand InRegister(Register reg) { return {.kind = Kind::kRegister, .reg = reg}; }
  static Operand At(Register base, int32_t offset) {
    return {.kind = Kind::kMemory, .reg = base, .offset = offset};
  }

  bool is_register() const { return kind == Kind::kRegister; }
  // Indexed memory does not count, because its address is known only at run time.
  bool is_memory() const { return kind == Kind::kMemory; }
  bool Is(Register other) const { return is_register() && reg == other; }

  Kind kind = Kind::kNone;
  Register reg{};
  Register index{};
  uint8_t scale = 0;
  int32_t offset = 0;
};

struct Instruction {
  enum class Op : uint8_t {
    kOther,  // Overwrites `to` with an unknown value, if that is memory.
    kNop,
    kSign,         // Adds, checks or strips a pointer-authentication code.
    kMove,         // to = from
    kExchange,     // Swaps `to` and `from`.
    kLoadAddress,  // to = the address of `from`. Adding a constant to a register is one of these.
    kAddToMemory,  // to += addend
    kPush,         // Lowers the stack pointer by `stack_bytes`, and stores `from` where it points.
    kPop,          // Loads `to` from the top of the stack, and frees `stack_bytes`.
    kLeave,        // Copies the frame pointer to the stack pointer, and pops the frame pointer.
    kSystemCall,
    // Each of the rest ends a basic block.
    kCall,
    kReturn,  // Returns to `from` if that is set, and otherwise to the address that it pops.
    kJump,    // Jumps to `target` if it is direct, and otherwise to `from`.
    kBranch,  // A conditional jump.
    kTrap,
  };
  static constexpr int32_t kNowhere = -1;

  uint32_t end() const { return offset + size; }
  bool ends_block() const { return op >= Op::kCall; }
  bool loads() const { return op == Op::kPop || (op == Op::kMove && from.is_memory()); }
  // The memory operand of a kMove that loads or stores.
  const Operand& memory() const { return loads() ? from : to; }

  // Every register that changes, whether its new value is described or not. The exception is the
  // stack pointer at a call or a return.
  RegisterMask WrittenRegisters() const {
    RegisterMask written = clobbered;
    if (to.is_register()) written |= MaskOf(to.reg);
    if (second && loads()) written |= MaskOf(*second);
    if (op == Op::kExchange && from.is_register()) written |= MaskOf(from.reg);
    if (op == Op::kMove && addend != 0) written |= MaskOf(memory().reg);
    if (op == Op::kPush || op == Op::kPop) written |= MaskOf(cpu::kStackPointer);
    if (op == Op::kLeave) written |= MaskOf(cpu::kStackPointer) | MaskOf(cpu::kFramePointer);
    return written;
  }
  bool Writes(Register reg) const { return (WrittenRegisters() & MaskOf(reg)) != 0; }

  uint32_t offset = 0;  // From the start of the code.
  uint8_t size = 0;
  Op op = Op::kOther;
  // A call, jump or branch has its target in its encoding. That may lie outside the code.
  bool is_direct : 1 = false;
  // It has an operand at a negative offset from the frame pointer, where locals are kept.
  bool accesses_below_frame_pointer : 1 = false;
  // The bytes decode, but a program would not run them: they are filler, or only a kernel may.
  bool is_implausible : 1 = false;
  // It raises an interrupt, enters the kernel, or reads or writes x86-64's trap flag.
  bool disturbs_stepping : 1 = false;
  // A load or store of a pair moves this register too, from or to the word after the first.
  std::optional<Register> second;
  uint16_t stored_bytes = 0;        // How much memory it writes.
  uint16_t popped_bytes = 0;        // The arguments that a return pops.
  int16_t stack_bytes = kWordSize;  // How far a push or a pop moves the stack pointer.
  // What kAddToMemory adds. For a kMove, what it adds to the base register after the access.
  int32_t addend = 0;
  RegisterMask clobbered = 0;  // The registers that get a value which is not described.
  Operand to, from;

  // The places that it refers to, as offsets from the start of the code. Each is kNowhere if there
  // is no such place, or if it lies outside the code.
  int32_t target = kNowhere;  // Where a direct call, jump or branch goes.
  int32_t table = kNowhere;   // An address that it computes or indexes, such as a jump table's.
  int32_t data = kNowhere;    // A constant that it loads.
};

// How far an instruction moves the stack pointer. None if that is not a constant.
inline std::optional<int32_t> StackChangeOf(const Instruction& in) {
  using Op = Instruction::Op;
  constexpr Register kSp = cpu::kStackPointer;
  if (in.to.Is(kSp)) {
    const bool adds = in.op == Op::kLoadAddress && in.from.is_memory() && in.from.reg == kSp;
    return adds ? std::optional(in.from.offset) : std::nullopt;
  }
  if ((in.clobbered & MaskOf(kSp)) != 0) return std::nullopt;
  switch (in.op) {
    case Op::kPush:
      return -in.stack_bytes;
    case Op::kPop:
      return in.stack_bytes;
    case Op::kMove:
      return in.addend != 0 && in.memory().reg == kSp ? in.addend : 0;
    case Op::kExchange:
      return in.from.Is(kSp) ? std::nullopt : std::optional(0);
    case Op::kLeave:
      return std::nullopt;
    default:
      return 0;
  }
}

}  // namespace vmp::machine
