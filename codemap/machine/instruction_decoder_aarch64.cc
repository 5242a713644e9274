#include <algorithm>

#include "codemap/machine/decoder_aarch64.h"
#include "codemap/machine/instruction_decoder.h"

namespace vmp::machine {
namespace {

using internal::aarch64::Bits;
using internal::aarch64::Decoded;
using internal::aarch64::kInstructionSize;
using internal::aarch64::Word;
using internal::aarch64::WordAt;
using Kind = Decoded::Kind;
using Op = Instruction::Op;

Operand OperandOf(std::optional<Register> reg) {
  return reg ? Operand::InRegister(*reg) : Operand();
}

// The size of a large frame does not fit in an immediate, so compilers emit `mov xN, #size` and,
// soon after, `add` or `sub sp, sp, xN`. If the instruction at `offset` is the second of such a
// pair, this returns the constant that it adds to the stack pointer.
std::optional<int64_t> LargeStackAdjustment(std::span<const uint8_t> code, uint32_t offset) {
  const Word addition = WordAt(&code[offset]);
  const bool adds_register_to_sp = (Raw(addition) & 0xbfe0ffff) == 0x8b2063ff;
  if (!adds_register_to_sp) return std::nullopt;
  const uint32_t size_register = Bits(addition, 20, 16);
  const int64_t sign = Bits(addition, 30, 30) != 0 ? -1 : 1;

  constexpr uint32_t kLongestLookBack = 16 * kInstructionSize;
  for (uint32_t back = kInstructionSize; back <= std::min(offset, kLongestLookBack);
       back += kInstructionSize) {
    const Word earlier = WordAt(&code[offset - back]);
    const bool moves_size = (Raw(earlier) & 0xffe0001f) == (0xd2800000 | size_register);
    if (moves_size) return sign * Bits(earlier, 20, 5);
    const Decoded decoded = internal::aarch64::Decode(earlier);
    if (decoded.kind >= Kind::kCall || decoded.Writes(static_cast<Register>(size_register))) break;
  }
  return std::nullopt;
}

// Turns the fields of one A64 instruction into an Instruction. Every register that it writes starts
// as clobbered, and stops being so once its new value has been described.
class Translator {
 public:
  Translator(const Decoded& in, size_t code_size, uint32_t offset)
      : in_(in),
        code_size_(code_size),
        out_{.offset = offset, .size = kInstructionSize, .clobbered = in.written} {}

  Instruction Translate() {
    switch (in_.kind) {
      case Kind::kNop:
        out_.op = Op::kNop;
        break;
      case Kind::kSign:
        out_.op = Op::kSign;
        break;
      case Kind::kTrap:
        out_.op = Op::kTrap;
        break;
      case Kind::kSystemCall:
        out_.op = Op::kSystemCall;
        out_.disturbs_stepping = true;
        break;
      case Kind::kAdd:
        if (in_.offset == 0) {
          Describe(Op::kMove, OperandOf(in_.first), OperandOf(in_.base));
        } else {
          Describe(Op::kLoadAddress, OperandOf(in_.first), MemoryOperand());
        }
        break;
      case Kind::kAddress:
        Describe(Op::kMove, OperandOf(in_.first), {});
        if (!in_.is_page) out_.table = OffsetOfRelative();
        break;
      case Kind::kLoad:
      case Kind::kStore:
        TranslateLoadOrStore();
        break;
      case Kind::kCall:
        TranslateControl(Op::kCall);
        break;
      case Kind::kJump:
        TranslateControl(Op::kJump);
        break;
      case Kind::kBranch:
        TranslateControl(Op::kBranch);
        break;
      case Kind::kReturn:
        TranslateControl(Op::kReturn);
        break;
      default:
        break;
    }
    return out_;
  }

 private:
  // Where in the code the instruction's pc-relative operand points.
  int32_t OffsetOfRelative() const {
    const auto target = static_cast<size_t>(out_.offset + in_.offset);
    return target < code_size_ ? static_cast<int32_t>(target) : Instruction::kNowhere;
  }

  // An index may be scaled or extended in many ways. Code that moves return addresses has no use
  // for one, so such memory is not described.
  Operand MemoryOperand() const {
    if (!in_.base || in_.is_indexed) return {};
    return Operand::At(*in_.base, static_cast<int32_t>(in_.offset));
  }

  void MarkDescribed(std::optional<Register> reg) {
    if (reg) out_.clobbered &= ~MaskOf(*reg);
  }

  void Describe(Op op, Operand to, Operand from) {
    out_.op = op;
    out_.to = to;
    out_.from = from;
    if (to.is_register()) MarkDescribed(to.reg);
  }

  void TranslateControl(Op op) {
    Describe(op, {}, OperandOf(in_.base));
    out_.is_direct = !in_.base;
    if (out_.is_direct) out_.target = OffsetOfRelative();
  }

  // A64 has no push or pop. A pre-indexed store that lowers the stack pointer serves as the one,
  // and a post-indexed load that raises it as the other.
  void TranslateLoadOrStore() {
    if (!in_.base) out_.data = OffsetOfRelative();
    const Operand memory = MemoryOperand();
    if (!memory.is_memory()) return;
    out_.accesses_below_frame_pointer = memory.reg == cpu::kFramePointer && memory.offset < 0;
    out_.second = in_.second;

    const bool loads = in_.kind == Kind::kLoad;
    const int32_t stack_change = memory.reg == cpu::kStackPointer ? in_.added_to_base : 0;
    const bool pops = loads && stack_change > 0 && memory.offset == 0;
    const bool pushes = !loads && stack_change < 0 && memory.offset == stack_change;
    if (loads) {
      Describe(pops ? Op::kPop : Op::kMove, OperandOf(in_.first), pops ? Operand() : memory);
      MarkDescribed(in_.second);
    } else {
      Describe(pushes ? Op::kPush : Op::kMove, pushes ? Operand() : memory, OperandOf(in_.first));
      out_.stored_bytes = in_.bytes;
    }

    if (pops || pushes) {
      out_.stack_bytes = static_cast<int16_t>(pops ? stack_change : -stack_change);
    } else {
      out_.addend = in_.added_to_base;
    }
    if (in_.added_to_base != 0) MarkDescribed(memory.reg);
  }

  const Decoded& in_;
  size_t code_size_;
  Instruction out_;
};

}  // namespace

std::optional<Instruction> Decode(std::span<const uint8_t> code, Address /*address*/,
                                  uint32_t offset) {
  if (offset % kInstructionSize != 0 || offset + kInstructionSize > code.size())
    return std::nullopt;
  Decoded decoded = internal::aarch64::Decode(WordAt(&code[offset]));
  if (const std::optional<int64_t> added = LargeStackAdjustment(code, offset))
    decoded = {.kind = Kind::kAdd, .first = Register::kSp, .base = Register::kSp, .offset = *added};
  if (decoded.kind == Kind::kInvalid) return std::nullopt;
  return Translator(decoded, code.size(), offset).Translate();
}

// Of the arithmetic, this describes only the addresses that are relative to the instruction's own.
std::optional<FullInstruction> DecodeInFull(std::span<const uint8_t> code, Address address) {
  const std::optional<Instruction> in = Decode(code, address, 0);
  if (!in || address.value() % kInstructionSize != 0) return std::nullopt;
  const Decoded decoded = internal::aarch64::Decode(WordAt(code.data()));
  constexpr uintptr_t kPageSize = 4096;
  const Address base = decoded.is_page ? address - address.value() % kPageSize : address;
  Computation computed{.to = decoded.first.value_or(Register{}), .constant = base + decoded.offset};
  if (in->is_direct) {
    computed.op = Computation::Op::kGoTo;
  } else if (decoded.first && decoded.kind == Kind::kAddress) {
    computed.op = Computation::Op::kCopy;
  } else if (decoded.first && decoded.kind == Kind::kLoad && !decoded.base) {
    computed.op = Computation::Op::kLoadGlobal;
  }
  return FullInstruction{*in, computed};
}

}  // namespace vmp::machine
