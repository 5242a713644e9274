#include <utility>

#include "codemap/infer/instruction.h"
#include "codemap/internal/decoder_aarch64.h"

namespace vmp::infer {
namespace {

using internal::aarch64::Decoded;
using internal::aarch64::kInstructionSize;
using Kind = Decoded::Kind;
using Op = Instruction::Op;

Operand OperandOf(std::optional<Register> reg) {
  return reg ? Operand{Operand::Kind::kRegister, *reg} : Operand();
}

// A large frame is made and dropped with `add` or `sub sp, sp, xN`, soon after `mov xN, #size`.
std::optional<int64_t> FrameSizeAdded(std::span<const uint8_t> code, uint32_t offset) {
  using internal::aarch64::Bits;
  using internal::aarch64::WordAt;
  const auto addition = WordAt(&code[offset]);
  if ((Raw(addition) & 0xbfe0ffff) != 0x8b2063ff) return std::nullopt;
  const uint32_t size_register = Bits(addition, 20, 16);
  constexpr uint32_t kFarthest = 16 * kInstructionSize;
  for (uint32_t back = kInstructionSize; back <= std::min(offset, kFarthest);
       back += kInstructionSize) {
    const auto earlier = WordAt(&code[offset - back]);
    if ((Raw(earlier) & 0xffe0001f) == (0xd2800000 | size_register))
      return int64_t{Bits(earlier, 20, 5)} * (Bits(addition, 30, 30) != 0 ? -1 : 1);
    const Decoded decoded = internal::aarch64::Decode(earlier);
    if (decoded.kind >= Kind::kCall || decoded.Writes(static_cast<Register>(size_register))) break;
  }
  return std::nullopt;
}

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
      case Kind::kAdd:
        in_.offset == 0 ? Set(Op::kMove, OperandOf(in_.first), OperandOf(in_.base))
                        : Set(Op::kAdd, OperandOf(in_.first), Memory());
        break;
      case Kind::kAddress:
        Set(Op::kMove, OperandOf(in_.first), {});
        if (!in_.is_page) out_.table = Relative();
        break;
      case Kind::kLoad:
      case Kind::kStore:
        TranslateTransfer();
        break;
      case Kind::kCall:
        SetControl(Op::kCall);
        // A call to the next instruction only fetches its address.
        if (out_.is_direct && std::cmp_equal(in_.offset, kInstructionSize)) out_.op = Op::kOther;
        break;
      case Kind::kJump:
        SetControl(Op::kJump);
        break;
      case Kind::kBranch:
        SetControl(Op::kBranch);
        break;
      case Kind::kReturn:
        SetControl(Op::kReturn);
        break;
      default:
        break;
    }
    return out_;
  }

 private:
  int32_t Relative() const {
    const auto target = static_cast<size_t>(out_.offset + in_.offset);
    return target < code_size_ ? static_cast<int32_t>(target) : Instruction::kNowhere;
  }

  Operand Memory() const {
    if (!in_.base || in_.is_indexed) return {};
    return {Operand::Kind::kMemory, *in_.base, static_cast<int32_t>(in_.offset)};
  }

  void Follows(std::optional<Register> reg) {
    if (reg) out_.clobbered &= ~(1U << Raw(*reg));
  }

  void Set(Op op, Operand to, Operand from) {
    out_.op = op;
    out_.to = to;
    out_.from = from;
    if (to.kind == Operand::Kind::kRegister) Follows(to.reg);
  }

  void SetControl(Op op) {
    Set(op, {}, OperandOf(in_.base));
    out_.is_direct = !in_.base;
    if (out_.is_direct) out_.target = Relative();
  }

  void TranslateTransfer() {
    if (!in_.base) out_.data = Relative();
    if (Memory().kind == Operand::Kind::kNone) return;
    out_.reads_below_frame_pointer = in_.base == cpu::kFramePointer && in_.offset < 0;
    out_.second = in_.second;
    const bool loads = in_.kind == Kind::kLoad;
    const int32_t moved = in_.base == cpu::kStackPointer ? in_.added_to_base : 0;
    const bool pops = loads && moved > 0 && in_.offset == 0;
    const bool pushes = !loads && moved < 0 && in_.offset == moved;
    if (loads) {
      Set(pops ? Op::kPop : Op::kMove, OperandOf(in_.first), pops ? Operand() : Memory());
      Follows(in_.second);
    } else {
      Set(pushes ? Op::kPush : Op::kMove, pushes ? Operand() : Memory(), OperandOf(in_.first));
      out_.stored_bytes = in_.bytes;
    }
    if (!pops && !pushes) return;
    out_.stack_bytes = static_cast<int16_t>(pops ? moved : -moved);
    Follows(cpu::kStackPointer);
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
  Decoded decoded = internal::aarch64::Decode(internal::aarch64::WordAt(&code[offset]));
  if (const std::optional<int64_t> added = FrameSizeAdded(code, offset))
    decoded = {.kind = Kind::kAdd, .first = Register::kSp, .base = Register::kSp, .offset = *added};
  if (decoded.kind == Kind::kInvalid) return std::nullopt;
  return Translator(decoded, code.size(), offset).Translate();
}

}  // namespace vmp::infer
