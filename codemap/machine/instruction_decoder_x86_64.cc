#include <Zydis/Zydis.h>

#include <array>
#include <utility>

#include "codemap/machine/instruction_decoder.h"
#include "codemap/machine/registers_x86_64.h"

namespace vmp::machine {
namespace {

using Op = Instruction::Op;

// For each of Zydis's registers, the general register that it is all or a part of. The table is
// built at compile time, because a signal handler must not initialize a static.
constexpr auto kEnclosingRegisters = [] {
  std::array<std::optional<Register>, ZYDIS_REGISTER_MAX_VALUE + 1> enclosing{};
  for (size_t i = 0; i < kRegistersByEncoding.size(); ++i) {
    // Zydis lists the registers of each width in order of encoding, but puts ah to bh after bl.
    const size_t low_byte = i < 4 ? ZYDIS_REGISTER_AL + i : ZYDIS_REGISTER_SPL + (i - 4);
    const size_t high_byte = i < 4 ? ZYDIS_REGISTER_AH + i : low_byte;
    for (const size_t part : {low_byte, high_byte, ZYDIS_REGISTER_AX + i, ZYDIS_REGISTER_EAX + i,
                              ZYDIS_REGISTER_RAX + i})
      enclosing[part] = kRegistersByEncoding[i];
  }
  return enclosing;
}();
static_assert(kEnclosingRegisters[ZYDIS_REGISTER_BH] == Register::kRbx &&
              kEnclosingRegisters[ZYDIS_REGISTER_R15B] == Register::kR15 &&
              kEnclosingRegisters[ZYDIS_REGISTER_R15] == Register::kR15);

// None unless `name` is all 64 bits of a general register.
std::optional<Register> FullRegister(ZydisRegister name) {
  return name >= ZYDIS_REGISTER_RAX ? kEnclosingRegisters[name] : std::nullopt;
}

// Thread-local and global memory is never the stack, so it is not described.
Operand MemoryOperandOf(const ZydisDecodedOperandMem& memory) {
  if (memory.segment == ZYDIS_REGISTER_FS || memory.segment == ZYDIS_REGISTER_GS) return {};
  const std::optional<Register> base = FullRegister(memory.base);
  const auto offset = static_cast<int32_t>(memory.disp.value);
  if (memory.index == ZYDIS_REGISTER_NONE) return base ? Operand::At(*base, offset) : Operand();

  const std::optional<Register> index = FullRegister(memory.index);
  if (!index) return {};
  // An Operand always has a base, so [index * scale] becomes [index + index * (scale - 1)].
  const auto scale = static_cast<uint8_t>(base ? memory.scale : memory.scale - 1);
  return {Operand::Kind::kIndexedMemory, base.value_or(*index), *index, scale, offset};
}

Operand OperandOf(const ZydisDecodedOperand& operand) {
  if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) return MemoryOperandOf(operand.mem);
  if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) return {};
  const std::optional<Register> reg = FullRegister(operand.reg.value);
  return reg ? Operand::InRegister(*reg) : Operand();
}

// Turns what Zydis says of one instruction into an Instruction.
class Translator {
 public:
  Translator(AddressRange code, uint32_t offset) : code_(code) { out_.offset = offset; }

  std::optional<Instruction> Translate(std::span<const uint8_t> bytes) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(
            ZydisDecoderDecodeFull(&decoder, bytes.data(), bytes.size(), &in_, operands_.data())))
      return std::nullopt;
    out_.size = in_.length;
    if (in_.mnemonic == ZYDIS_MNEMONIC_NOP) {
      out_.op = Op::kNop;
      return out_;
    }
    // Two zero bytes decode as an addition, but are filler or code that is not written yet.
    out_.is_implausible = (bytes[0] == 0 && bytes[1] == 0) || IsForKernels();
    out_.disturbs_stepping = DisturbsStepping();
    for (const ZydisDecodedOperand& operand : std::span(operands_).first(in_.operand_count))
      NoteOperand(operand);
    if (!TranslateControl() && in_.operand_width == 64) TranslateData();
    return out_;
  }

  // Call this after Translate.
  Computation Compute() const {
    using Kind = Computation::Op;
    if (in_.operand_count_visible == 0 || out_.op == Op::kNop) return {};
    const ZydisDecodedOperand& first = operands_[0];
    if (out_.ends_block()) {
      if (out_.is_direct) return {.op = Kind::kGoTo, .constant = Next() + first.imm.value.s};
      const std::optional<Address> global = GlobalOf(first);
      return global ? Computation{.op = Kind::kGoToGlobal, .constant = *global}
                    : Computation{.from = OperandOf(first)};
    }
    if (in_.operand_count_visible != 2 || first.type != ZYDIS_OPERAND_TYPE_REGISTER ||
        in_.operand_width < 32)
      return {};
    const std::optional<Register> to = kEnclosingRegisters[first.reg.value];
    if (!to) return {};
    Computation computed{ComputationKind(), in_.operand_width == 32, *to};
    return SetSource(operands_[1], computed) ? computed : Computation();
  }

 private:
  Address Next() const { return code_.start + out_.end(); }

  std::optional<Address> GlobalOf(const ZydisDecodedOperand& operand) const {
    if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.base != ZYDIS_REGISTER_RIP)
      return std::nullopt;
    return Next() + operand.mem.disp.value;
  }

  Computation::Op ComputationKind() const {
    using Kind = Computation::Op;
    if (in_.meta.category == ZYDIS_CATEGORY_CMOV) return Kind::kMayCopy;
    switch (in_.mnemonic) {
      case ZYDIS_MNEMONIC_MOV:
      case ZYDIS_MNEMONIC_LEA:
        return Kind::kCopy;
      case ZYDIS_MNEMONIC_ADD:
        return Kind::kAdd;
      case ZYDIS_MNEMONIC_SUB:
        return Kind::kSubtract;
      case ZYDIS_MNEMONIC_AND:
        return Kind::kAnd;
      case ZYDIS_MNEMONIC_SHL:
        return Kind::kShiftLeft;
      case ZYDIS_MNEMONIC_SHR:
        return Kind::kShiftRight;
      default:
        return Kind::kNone;
    }
  }

  // Returns false if the source cannot be described, or if the Instruction has said it all.
  bool SetSource(const ZydisDecodedOperand& source, Computation& computed) const {
    const bool is_lea = in_.mnemonic == ZYDIS_MNEMONIC_LEA;
    if (const std::optional<Address> global = GlobalOf(source)) {
      computed.constant = *global;
      if (is_lea) return true;
      return std::exchange(computed.op, Computation::Op::kLoadGlobal) == Computation::Op::kCopy;
    }
    if (out_.op == Op::kLoadAddress || is_lea) return false;
    if (source.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
      computed.constant = Address(source.imm.value.u);
      return true;
    }
    if (out_.op == Op::kMove) return false;
    if (source.type == ZYDIS_OPERAND_TYPE_MEMORY) computed.from = MemoryOperandOf(source.mem);
    if (source.type == ZYDIS_OPERAND_TYPE_REGISTER && source.size == in_.operand_width) {
      if (const std::optional<Register> reg = kEnclosingRegisters[source.reg.value])
        computed.from = Operand::InRegister(*reg);
    }
    return computed.from.kind != Operand::Kind::kNone;
  }

  // Programs use hlt as a trap, although it is privileged.
  bool IsForKernels() const {
    return ((in_.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) != 0 &&
            in_.mnemonic != ZYDIS_MNEMONIC_HLT) ||
           in_.meta.category == ZYDIS_CATEGORY_IO ||
           in_.meta.category == ZYDIS_CATEGORY_IOSTRINGOP ||
           in_.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
  }

  bool DisturbsStepping() const {
    return in_.meta.category == ZYDIS_CATEGORY_SYSCALL ||
           in_.meta.category == ZYDIS_CATEGORY_INTERRUPT || in_.mnemonic == ZYDIS_MNEMONIC_PUSHFQ ||
           in_.mnemonic == ZYDIS_MNEMONIC_POPFQ;
  }

  int32_t OffsetInCode(Address address) const {
    return code_.Contains(address) ? static_cast<int32_t>(address - code_.start)
                                   : Instruction::kNowhere;
  }
  int32_t OffsetOfRelative(int64_t distance) const {
    return OffsetInCode(code_.start + out_.end() + distance);
  }

  // Records what an operand overwrites or refers to. That is the whole description of most
  // instructions. Describe replaces it for those whose effect is known exactly.
  void NoteOperand(const ZydisDecodedOperand& operand) {
    const bool is_written = (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
    if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) {
      if (const auto reg = is_written ? kEnclosingRegisters[operand.reg.value] : std::nullopt)
        out_.clobbered |= MaskOf(*reg);
    } else if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
      NoteMemory(operand, is_written);
    } else if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand.imm.is_relative != 0) {
      out_.is_direct = true;
      out_.target = OffsetOfRelative(operand.imm.value.s);
    } else if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE && in_.mnemonic == ZYDIS_MNEMONIC_MOV) {
      out_.table = OffsetInCode(Address(operand.imm.value.u));
    }
  }

  // HotSpot's memory fence adds zero to the top of the stack, which may hold a return address.
  bool AddsZero() const {
    return in_.mnemonic == ZYDIS_MNEMONIC_ADD &&
           operands_[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operands_[1].imm.value.u == 0;
  }

  void NoteMemory(const ZydisDecodedOperand& operand, bool is_written) {
    const int64_t displacement = operand.mem.disp.value;
    if (operand.mem.base == ZYDIS_REGISTER_RIP) {
      int32_t& place = in_.mnemonic == ZYDIS_MNEMONIC_LEA ? out_.table : out_.data;
      place = OffsetOfRelative(displacement);
    } else if (operand.mem.base == ZYDIS_REGISTER_NONE &&
               operand.mem.index != ZYDIS_REGISTER_NONE) {
      out_.table = OffsetInCode(Address() + displacement);
    }
    if (operand.mem.base == ZYDIS_REGISTER_RBP && displacement < 0)
      out_.accesses_below_frame_pointer = true;
    if (!is_written || AddsZero()) return;

    out_.to = OperandOf(operand);
    out_.stored_bytes = operand.size / 8;
    // Zydis gives the slot that is pushed as [rsp], meaning the stack pointer after the push.
    if (operand.visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
        operand.mem.base == ZYDIS_REGISTER_RSP)
      out_.to.offset -= out_.stored_bytes;
  }

  // Returns false for an instruction that does not change the flow of control.
  bool TranslateControl() {
    switch (in_.mnemonic) {
      case ZYDIS_MNEMONIC_CALL:
        Describe(Op::kCall, {}, {});
        return true;
      case ZYDIS_MNEMONIC_RET:
        if (in_.operand_count_visible > 0)
          out_.popped_bytes = static_cast<uint16_t>(operands_[0].imm.value.u);
        Describe(Op::kReturn, {}, {});
        return true;
      case ZYDIS_MNEMONIC_JMP:
        Describe(Op::kJump, {}, OperandOf(operands_[0]));
        return true;
      case ZYDIS_MNEMONIC_INT3:
      case ZYDIS_MNEMONIC_HLT:
      case ZYDIS_MNEMONIC_UD0:
      case ZYDIS_MNEMONIC_UD1:
      case ZYDIS_MNEMONIC_UD2:
        Describe(Op::kTrap, {}, {});
        return true;
      case ZYDIS_MNEMONIC_SYSCALL:
        out_.op = Op::kSystemCall;
        out_.clobbered |= MaskOf(Register::kRax);  // Zydis leaves out the kernel's result.
        return true;
      default:
        if (out_.is_direct) out_.op = Op::kBranch;
        return out_.is_direct;
    }
  }

  void TranslateData() {
    switch (in_.mnemonic) {
      case ZYDIS_MNEMONIC_PUSH:
        Describe(Op::kPush, {}, OperandOf(operands_[0]));
        break;
      case ZYDIS_MNEMONIC_PUSHFQ:
        Describe(Op::kPush, {}, {});
        break;
      case ZYDIS_MNEMONIC_POP:
        Describe(Op::kPop, OperandOf(operands_[0]), {});
        break;
      case ZYDIS_MNEMONIC_POPFQ:
        Describe(Op::kPop, {}, {});
        break;
      case ZYDIS_MNEMONIC_LEAVE:
        Describe(Op::kLeave, {}, {});
        break;
      case ZYDIS_MNEMONIC_MOV:
        Describe(Op::kMove, OperandOf(operands_[0]), OperandOf(operands_[1]));
        break;
      case ZYDIS_MNEMONIC_XCHG:
        Describe(Op::kExchange, OperandOf(operands_[0]), OperandOf(operands_[1]));
        break;
      case ZYDIS_MNEMONIC_LEA:
        Describe(Op::kLoadAddress, OperandOf(operands_[0]), OperandOf(operands_[1]));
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
    if (operands_[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE) return;
    const int64_t immediate = operands_[1].imm.value.s;
    const int64_t amount = in_.mnemonic == ZYDIS_MNEMONIC_ADD ? immediate : -immediate;
    if (!std::in_range<int32_t>(amount)) return;
    const Operand to = OperandOf(operands_[0]);
    if (to.is_register()) {
      Describe(Op::kLoadAddress, to, Operand::At(to.reg, static_cast<int32_t>(amount)));
    } else {
      Describe(Op::kAddToMemory, to, {});
      out_.addend = static_cast<int32_t>(amount);
    }
  }

  // Gives the instruction's whole effect, so that no register is left as clobbered.
  void Describe(Op op, Operand to, Operand from) {
    out_.op = op;
    out_.to = to;
    out_.from = from;
    out_.clobbered = 0;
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

std::optional<FullInstruction> DecodeInFull(std::span<const uint8_t> code, Address address) {
  Translator translator({address, code.size()}, 0);
  const std::optional<Instruction> in = translator.Translate(code);
  if (!in) return std::nullopt;
  return FullInstruction{*in, translator.Compute()};
}

}  // namespace vmp::machine
