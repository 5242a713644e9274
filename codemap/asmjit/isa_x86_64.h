// Part of RuleAssembler's implementation.
#pragma once

#include <asmjit/x86.h>

#include <algorithm>
#include <optional>
#include <span>

#include "codemap/asmjit/versions.h"
#include "codemap/machine/instruction.h"
#include "codemap/machine/registers_x86_64.h"

namespace vmp::asmjit_support {

namespace isa = asmjit::x86;
inline constexpr asmjit::Arch kArch = asmjit::Arch::kX64;

using Operands = std::span<const asmjit::Operand_, asmjit::Globals::kMaxOpCount>;

// Turns asmjit's instruction id and operands into a machine::Instruction.
//
// machine::Decode would give the same from the emitted bytes, but it needs Zydis, and a VM that
// uses RuleAssembler should have to link nothing but its own asmjit.
class X86Translator {
 public:
  X86Translator(const asmjit::BaseInst& instruction, Operands operands)
      : instruction_(instruction), operands_(operands) {}

  // None for an instruction whose effect on the frame cannot be described.
  std::optional<machine::Instruction> Translate() {
    namespace Inst = asmjit::x86::Inst;
    const asmjit::Operand_& first = operands_[0];
    switch (InstructionId(instruction_)) {
      case Inst::kIdPush:
      case Inst::kIdPushfq:
        if (DeclaredSize(first) == sizeof(uint16_t)) return std::nullopt;
        return machine::Instruction{.op = Op::kPush, .from = OperandOf(first)};
      case Inst::kIdPop:
      case Inst::kIdPopfq:
        if (DeclaredSize(first) == sizeof(uint16_t)) return std::nullopt;
        return machine::Instruction{.op = Op::kPop, .to = OperandOf(first)};
      case Inst::kIdLeave:
        return machine::Instruction{.op = Op::kLeave};
      case Inst::kIdEnter:
        return std::nullopt;
      case Inst::kIdMov:
        return TranslateTransfer(Op::kMove);
      case Inst::kIdLea:
        return TranslateTransfer(Op::kLoadAddress);
      case Inst::kIdXchg:
        return TranslateTransfer(Op::kExchange);
      case Inst::kIdAdd:
      case Inst::kIdSub:
        return TranslateAddition();
      case Inst::kIdCall:
        return machine::Instruction{.op = Op::kCall};
      case Inst::kIdJmp:
        return machine::Instruction{.op = Op::kJump};
      case Inst::kIdRet:
        return machine::Instruction{.op = Op::kReturn};
      case Inst::kIdUd2:
        return machine::Instruction{.op = Op::kTrap};
      default:
        return TranslateOther();
    }
  }

 private:
  using Op = machine::Instruction::Op;
  using Operand = machine::Operand;

  static Register RegisterWithId(uint32_t id) {
    return machine::kRegistersByEncoding[id % machine::kRegistersByEncoding.size()];
  }

  static Operand OperandOf(const asmjit::Operand_& operand) {
    if (IsGeneralRegister(operand) && DeclaredSize(operand) == kWordSize)
      return Operand::InRegister(RegisterWithId(operand.id()));
    const auto& memory = operand.as<asmjit::x86::Mem>();
    if (!IsMemory(operand) || !IsBasePlusOffset(memory)) return {};
    return Operand::At(RegisterWithId(BaseId(memory)), Displacement(memory));
  }

  // A memory operand may have no size of its own. It is then as wide as the other operand, or a
  // word.
  uint32_t SizeOf(const asmjit::Operand_& operand) const {
    if (DeclaredSize(operand) != 0) return DeclaredSize(operand);
    const uint32_t widest = DeclaredSize(std::ranges::max(operands_, {}, DeclaredSize));
    return widest != 0 ? widest : kWordSize;
  }

  machine::Instruction TranslateTransfer(Op op) {
    if (SizeOf(operands_[0]) == kWordSize)
      return {.op = op, .to = OperandOf(operands_[0]), .from = OperandOf(operands_[1])};
    NoteOverwritten(operands_[0]);
    if (op == Op::kExchange) NoteOverwritten(operands_[1]);
    return out_;
  }

  std::optional<machine::Instruction> TranslateAddition() {
    if (!IsImmediate(operands_[1]) || SizeOf(operands_[0]) != kWordSize) return TranslateOther();
    const int64_t immediate = operands_[1].as<asmjit::Imm>().value();
    if (immediate <= INT32_MIN || immediate > INT32_MAX) return TranslateOther();

    const bool adds = InstructionId(instruction_) == asmjit::x86::Inst::kIdAdd;
    const auto amount = static_cast<int32_t>(adds ? immediate : -immediate);
    const Operand to = OperandOf(operands_[0]);
    if (!to.is_register())
      return machine::Instruction{.op = Op::kAddToMemory, .addend = amount, .to = to};
    return machine::Instruction{
        .op = Op::kLoadAddress, .to = to, .from = Operand::At(to.reg, amount)};
  }

  // Describes an instruction only by what it overwrites.
  std::optional<machine::Instruction> TranslateOther() {
    NoteImplicitOutputs();
    if (!NoteWrittenOperands()) return std::nullopt;
    if (std::ranges::any_of(operands_, IsLabel)) out_.op = Op::kBranch;
    return out_;
  }

  void NoteOverwritten(const asmjit::Operand_& operand) {
    if (IsGeneralRegister(operand)) {
      out_.clobbered |= machine::MaskOf(RegisterWithId(operand.id()));
    } else if (IsMemory(operand)) {
      out_.to = OperandOf(operand);
      out_.stored_bytes = static_cast<uint16_t>(SizeOf(operand));
    }
  }

  // asmjit lets a caller leave out the fixed registers of these instructions, and then does not
  // report that they are written.
  void NoteImplicitOutputs() {
    namespace Inst = asmjit::x86::Inst;
    using enum Register;
    const auto clobber = [this](auto... registers) {
      out_.clobbered |= (machine::MaskOf(registers) | ...);
    };
    switch (InstructionId(instruction_)) {
      case Inst::kIdImul:
        if (IsNone(operands_[1])) clobber(kRax, kRdx);
        break;
      case Inst::kIdMul:
      case Inst::kIdDiv:
      case Inst::kIdIdiv:
      case Inst::kIdRdtsc:
      case Inst::kIdCmpxchg8b:
      case Inst::kIdCmpxchg16b:
      case Inst::kIdXgetbv:
        clobber(kRax, kRdx);
        break;
      case Inst::kIdCwd:
      case Inst::kIdCdq:
      case Inst::kIdCqo:
        clobber(kRdx);
        break;
      case Inst::kIdCbw:
      case Inst::kIdCwde:
      case Inst::kIdCdqe:
      case Inst::kIdCmpxchg:
      case Inst::kIdLahf:
        clobber(kRax);
        break;
      case Inst::kIdMovs:
      case Inst::kIdStos:
      case Inst::kIdLods:
      case Inst::kIdScas:
      case Inst::kIdCmps:
        clobber(kRsi, kRdi, kRcx);
        break;
      case Inst::kIdLoop:
      case Inst::kIdLoope:
      case Inst::kIdLoopne:
      case Inst::kIdPcmpestri:
      case Inst::kIdPcmpistri:
        clobber(kRcx);
        break;
      case Inst::kIdRdtscp:
        clobber(kRax, kRcx, kRdx);
        break;
      case Inst::kIdCpuid:
        clobber(kRax, kRbx, kRcx, kRdx);
        break;
      case Inst::kIdSyscall:
        clobber(kRax, kRcx, kR11);
        break;
      default:
        break;
    }
  }

  // Returns false if asmjit does not know which operands the instruction writes.
  bool NoteWrittenOperands() {
    namespace Inst = asmjit::x86::Inst;
    const auto count =
        static_cast<size_t>(std::ranges::find_if(operands_, IsNone) - operands_.begin());
    // `mul rcx` only reads its operand, but asmjit would take that for the output that was left
    // out.
    const asmjit::InstId id = InstructionId(instruction_);
    if (count == 1 &&
        (id == Inst::kIdMul || id == Inst::kIdImul || id == Inst::kIdDiv || id == Inst::kIdIdiv)) {
      return true;
    }
    asmjit::InstRWInfo access{};
    if (QueryAccess(kArch, instruction_, operands_.first(count), access) != asmjit::kErrorOk)
      return false;
    for (size_t i = 0; i < count; ++i) {
      if (IsWritten(access.operand(i))) NoteOverwritten(operands_[i]);
    }
    return true;
  }

  const asmjit::BaseInst& instruction_;
  Operands operands_;
  machine::Instruction out_;
};

inline asmjit::InstId CallInstruction(const asmjit::Operand& /*target*/) {
  return isa::Inst::kIdCall;
}

inline std::optional<machine::Instruction> Describe(const asmjit::BaseInst& instruction,
                                                    Operands operands,
                                                    std::span<const uint8_t> /*code*/) {
  return X86Translator(instruction, operands).Translate();
}

}  // namespace vmp::asmjit_support
