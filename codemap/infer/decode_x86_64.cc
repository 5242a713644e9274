#include <Zydis/Zydis.h>

#include <array>

#include "codemap/infer/instruction.h"

namespace vmp::infer {
namespace {

using Op = Instruction::Op;

// The general register that each of Zydis's is all or a part of.
auto ListWholeRegisters() {
  using enum Register;
  constexpr std::array kByEncoding = {kRax, kRcx, kRdx, kRbx, kRsp, kRbp, kRsi, kRdi,
                                      kR8,  kR9,  kR10, kR11, kR12, kR13, kR14, kR15};
  std::array<std::optional<Register>, ZYDIS_REGISTER_MAX_VALUE + 1> whole{};
  for (int part = ZYDIS_REGISTER_AL; part <= ZYDIS_REGISTER_R15; ++part) {
    const ZydisRegister full = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64,
                                                                static_cast<ZydisRegister>(part));
    whole[static_cast<size_t>(part)] = kByEncoding[full - ZYDIS_REGISTER_RAX];
  }
  return whole;
}

std::optional<Register> WholeRegister(ZydisRegister part) {
  static const auto whole = ListWholeRegisters();
  return whole[part];
}

std::optional<Register> FullRegister(ZydisRegister name) {
  return name >= ZYDIS_REGISTER_RAX ? WholeRegister(name) : std::nullopt;
}

Operand OperandOf(const ZydisDecodedOperand& operand) {
  if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) {
    if (const auto reg = FullRegister(operand.reg.value)) return {Operand::Kind::kRegister, *reg};
  } else if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY &&
             operand.mem.index == ZYDIS_REGISTER_NONE && operand.mem.segment != ZYDIS_REGISTER_FS &&
             operand.mem.segment != ZYDIS_REGISTER_GS) {
    if (const auto reg = FullRegister(operand.mem.base))
      return {Operand::Kind::kMemory, *reg, static_cast<int32_t>(operand.mem.disp.value)};
  }
  return {};
}

class Translator {
 public:
  Translator(AddressRange code, uint32_t offset) : code_(code) { out_.offset = offset; }

  std::optional<Instruction> Translate(std::span<const uint8_t> bytes) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    // Two zero bytes decode, but are filler or code that is not written yet.
    if ((bytes.size() >= 2 && bytes[0] == 0 && bytes[1] == 0) ||
        !ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, bytes.data(), bytes.size(), &in_, operands_.data())) ||
        IsForKernels()) {
      return std::nullopt;
    }
    out_.size = in_.length;
    if (in_.mnemonic == ZYDIS_MNEMONIC_NOP) {
      out_.op = Op::kNop;
      return out_;
    }
    for (const ZydisDecodedOperand& operand : std::span(operands_).first(in_.operand_count))
      Note(operand);
    if (!TranslateControl() && in_.operand_width == 64) TranslateData();
    return out_;
  }

 private:
  bool IsForKernels() const {
    return ((in_.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) != 0 &&
            in_.mnemonic != ZYDIS_MNEMONIC_HLT) ||
           in_.meta.category == ZYDIS_CATEGORY_IO ||
           in_.meta.category == ZYDIS_CATEGORY_IOSTRINGOP ||
           in_.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
  }

  int32_t WithinCode(Address address) const {
    return code_.Contains(address) ? static_cast<int32_t>(address - code_.start)
                                   : Instruction::kNowhere;
  }
  int32_t Relative(int64_t distance) const {
    return WithinCode(code_.start + out_.end() + distance);
  }

  void Note(const ZydisDecodedOperand& operand) {
    const bool is_written = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) {
      if (const auto reg = is_written ? WholeRegister(operand.reg.value) : std::nullopt)
        out_.clobbered |= 1U << Raw(*reg);
    } else if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
      NoteMemory(operand, is_written);
    } else if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand.imm.is_relative != 0) {
      out_.is_direct = true;
      out_.target = Relative(operand.imm.value.s);
    } else if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && in_.mnemonic == ZYDIS_MNEMONIC_MOV) {
      out_.table = WithinCode(Address(operand.imm.value.u));
    }
  }

  void NoteMemory(const ZydisDecodedOperand& operand, bool is_written) {
    const int64_t displacement = operand.mem.disp.value;
    if (operand.mem.base == ZYDIS_REGISTER_RIP) {
      (in_.mnemonic == ZYDIS_MNEMONIC_LEA ? out_.table : out_.data) = Relative(displacement);
    } else if (operand.mem.base == ZYDIS_REGISTER_NONE &&
               operand.mem.index != ZYDIS_REGISTER_NONE) {
      out_.table = WithinCode(Address() + displacement);
    }
    out_.reads_below_frame_pointer |= operand.mem.base == ZYDIS_REGISTER_RBP && displacement < 0;
    if (is_written) {
      out_.to = OperandOf(operand);
      out_.stored_bytes = operand.size / 8;
    }
  }

  bool TranslateControl() {
    switch (in_.mnemonic) {
      case ZYDIS_MNEMONIC_CALL:
        // A call to the next instruction only fetches its address.
        if (out_.is_direct && operands_[0].imm.value.s == 0) return Set(Op::kPush, {}, {});
        return Set(Op::kCall, {}, {});
      case ZYDIS_MNEMONIC_RET:
        if (in_.operand_count_visible > 0)
          out_.popped_bytes = static_cast<uint16_t>(operands_[0].imm.value.u);
        return Set(Op::kReturn, {}, {});
      case ZYDIS_MNEMONIC_JMP:
        return Set(Op::kJump, {}, OperandOf(operands_[0]));
      case ZYDIS_MNEMONIC_INT3:
      case ZYDIS_MNEMONIC_HLT:
      case ZYDIS_MNEMONIC_UD0:
      case ZYDIS_MNEMONIC_UD1:
      case ZYDIS_MNEMONIC_UD2:
        return Set(Op::kTrap, {}, {});
      case ZYDIS_MNEMONIC_SYSCALL:
        out_.clobbered |= 1U << Raw(Register::kRax);
        return true;
      default:
        if (out_.is_direct) out_.op = Op::kBranch;
        return out_.is_direct;
    }
  }

  void TranslateData() {
    switch (in_.mnemonic) {
      case ZYDIS_MNEMONIC_PUSH:
        Set(Op::kPush, {}, OperandOf(operands_[0]));
        break;
      case ZYDIS_MNEMONIC_PUSHFQ:
        Set(Op::kPush, {}, {});
        break;
      case ZYDIS_MNEMONIC_POP:
        Set(Op::kPop, OperandOf(operands_[0]), {});
        break;
      case ZYDIS_MNEMONIC_POPFQ:
        Set(Op::kPop, {}, {});
        break;
      case ZYDIS_MNEMONIC_LEAVE:
        Set(Op::kLeave, {}, {});
        break;
      case ZYDIS_MNEMONIC_MOV:
        Set(Op::kMove, OperandOf(operands_[0]), OperandOf(operands_[1]));
        break;
      case ZYDIS_MNEMONIC_LEA:
        if (const Operand from = OperandOf(operands_[1]); from.kind == Operand::Kind::kMemory)
          Set(Op::kAdd, OperandOf(operands_[0]), from);
        break;
      case ZYDIS_MNEMONIC_ADD:
      case ZYDIS_MNEMONIC_SUB:
        TranslateAddition();
        break;
      default:
        break;
    }
  }

  void TranslateAddition() {
    const Operand to = OperandOf(operands_[0]);
    if (to.kind != Operand::Kind::kRegister || operands_[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
      return;
    const int64_t amount = operands_[1].imm.value.s;
    if (amount != INT32_MIN)
      Set(Op::kAdd, to,
          {Operand::Kind::kMemory, to.reg,
           static_cast<int32_t>(in_.mnemonic == ZYDIS_MNEMONIC_ADD ? amount : -amount)});
  }

  bool Set(Op op, Operand to, Operand from) {
    out_.op = op;
    out_.to = to;
    out_.from = from;
    out_.clobbered = 0;
    return true;
  }

  AddressRange code_;
  ZydisDecodedInstruction in_;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands_;
  Instruction out_;
};

}  // namespace

std::optional<Instruction> Decode(std::span<const uint8_t> code, Address address, uint32_t offset) {
  return Translator({address, code.size()}, offset).Translate(code.subspan(offset));
}

}  // namespace vmp::infer
