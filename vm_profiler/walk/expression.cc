#include "vm_profiler/walk/expression.h"

#include <array>

#include "codemap/eh_frame/byte_reader.h"
#include "codemap/eh_frame/dwarf_opcodes.h"

namespace vmp::internal {
namespace {

// Any failure is recorded in the reader, which ends the run.
template <typename Memory>
class ExpressionMachine {
 public:
  ExpressionMachine(std::span<const uint8_t> code, const Registers& registers,
                    const StackMemory<Memory>& memory)
      : code_(code), registers_(registers), memory_(memory) {}

  std::optional<Address> Run(std::optional<Address> cfa) {
    if (cfa) Push(cfa->value());
    for (int steps = 0; !code_.at_end(); ++steps) {
      if (steps == kMaxSteps) return std::nullopt;
      Execute(code_.Read<uint8_t>());
    }
    const Address result(Pop());
    if (code_.failed()) return std::nullopt;
    return result;
  }

 private:
  static constexpr int kMaxSteps = 256;

  void Execute(uint8_t op) {
    if (op >= dw_op::kLit0 && op <= dw_op::kLit31) {
      Push(op - dw_op::kLit0);
    } else if (op >= dw_op::kBreg0 && op <= dw_op::kBreg31) {
      PushRegisterPlusOffset(op - dw_op::kBreg0);
    } else {
      ExecuteNamed(op);
    }
  }

  void ExecuteNamed(uint8_t op) {
    switch (op) {
      case dw_op::kNop:
        break;
      case dw_op::kConst1u:
        Push(code_.Read<uint8_t>());
        break;
      case dw_op::kConst1s:
        Push(code_.ReadWidened<int8_t>());
        break;
      case dw_op::kConst2u:
        Push(code_.Read<uint16_t>());
        break;
      case dw_op::kConst2s:
        Push(code_.ReadWidened<int16_t>());
        break;
      case dw_op::kConst4u:
        Push(code_.Read<uint32_t>());
        break;
      case dw_op::kConst4s:
        Push(code_.ReadWidened<int32_t>());
        break;
      case dw_op::kAddr:
      case dw_op::kConst8u:
      case dw_op::kConst8s:
        Push(code_.Read<uint64_t>());
        break;
      case dw_op::kConstu:
        Push(code_.Uleb());
        break;
      case dw_op::kConsts:
        Push(static_cast<uint64_t>(code_.Sleb()));
        break;
      case dw_op::kBregx:
        PushRegisterPlusOffset(code_.Uleb());
        break;
      case dw_op::kDeref:
        Load(kWordSize);
        break;
      case dw_op::kDerefSize:
        Load(code_.Read<uint8_t>());
        break;
      case dw_op::kDup:
        Push(At(0));
        break;
      case dw_op::kOver:
        Push(At(1));
        break;
      case dw_op::kPick:
        Push(At(code_.Read<uint8_t>()));
        break;
      case dw_op::kDrop:
        Pop();
        break;
      case dw_op::kSwap:
        std::swap(At(0), At(1));
        break;
      case dw_op::kRot:
        std::swap(At(0), At(1));
        std::swap(At(1), At(2));
        break;
      case dw_op::kAbs:
        if (static_cast<int64_t>(At(0)) < 0) At(0) = 0 - At(0);
        break;
      case dw_op::kNeg:
        At(0) = 0 - At(0);
        break;
      case dw_op::kNot:
        At(0) = ~At(0);
        break;
      case dw_op::kPlusUconst:
        At(0) += code_.Uleb();
        break;
      case dw_op::kSkip:
        JumpIf(true);
        break;
      case dw_op::kBra:
        JumpIf(Pop() != 0);
        break;
      default: {
        const uint64_t right = Pop();
        Push(Binary(op, Pop(), right));
      }
    }
  }

  uint64_t Binary(uint8_t op, uint64_t left, uint64_t right) {
    const auto signed_left = static_cast<int64_t>(left);
    const auto signed_right = static_cast<int64_t>(right);
    switch (op) {
      case dw_op::kAnd:
        return left & right;
      case dw_op::kOr:
        return left | right;
      case dw_op::kXor:
        return left ^ right;
      case dw_op::kPlus:
        return left + right;
      case dw_op::kMinus:
        return left - right;
      case dw_op::kMul:
        return left * right;
      case dw_op::kDiv:
        if (right == 0) return Fail();
        return signed_right == -1 ? 0 - left : static_cast<uint64_t>(signed_left / signed_right);
      case dw_op::kMod:
        return right == 0 ? Fail() : left % right;
      case dw_op::kShl:
        return right < 64 ? left << right : 0;
      case dw_op::kShr:
        return right < 64 ? left >> right : 0;
      case dw_op::kShra:
        return static_cast<uint64_t>(signed_left >> (right < 64 ? right : 63));
      case dw_op::kEq:
        return static_cast<uint64_t>(left == right);
      case dw_op::kNe:
        return static_cast<uint64_t>(left != right);
      case dw_op::kGe:
        return static_cast<uint64_t>(signed_left >= signed_right);
      case dw_op::kGt:
        return static_cast<uint64_t>(signed_left > signed_right);
      case dw_op::kLe:
        return static_cast<uint64_t>(signed_left <= signed_right);
      case dw_op::kLt:
        return static_cast<uint64_t>(signed_left < signed_right);
      default:
        return Fail();
    }
  }

  void PushRegisterPlusOffset(uint64_t number) {
    std::optional<Address> value;
    if (number == cpu::kDwarfProgramCounter) value = registers_.pc();
    if (number < cpu::kRegisterCount) value = registers_.Get(static_cast<Register>(number));
    Push(value ? (*value + code_.Sleb()).value() : Fail());
  }

  // Inlined, its call to check a page would have every expression save more registers.
  [[gnu::noinline]] void Load(unsigned size) {
    const std::optional<Address> word = memory_.Read(Address(Pop()));
    const bool valid = word && size > 0 && size <= kWordSize;
    Push(valid ? word->value() & ~uint64_t{0} >> (64 - 8 * size) : Fail());
  }

  void JumpIf(bool taken) {
    const uint64_t distance = code_.ReadWidened<int16_t>();
    if (taken) code_.Seek(code_.position() + distance);
  }

  void Push(uint64_t value) {
    if (size_ == stack_.size()) {
      Fail();
    } else {
      stack_[size_++] = value;
    }
  }

  uint64_t Pop() { return size_ == 0 ? Fail() : stack_[--size_]; }

  uint64_t& At(size_t depth) { return stack_[depth < size_ ? size_ - 1 - depth : Fail()]; }

  uint64_t Fail() {
    code_.Fail();
    return 0;
  }

  ByteReader code_;
  const Registers& registers_;
  const StackMemory<Memory>& memory_;
  std::array<uint64_t, 16> stack_{};
  size_t size_ = 0;
};

}  // namespace

template <typename Memory>
std::optional<Address> Evaluate(std::span<const uint8_t> expression, const Registers& registers,
                                const StackMemory<Memory>& memory, std::optional<Address> cfa) {
  return ExpressionMachine(expression, registers, memory).Run(cfa);
}

template std::optional<Address> Evaluate(std::span<const uint8_t>, const Registers&,
                                         const StackMemory<LocalMemory>&, std::optional<Address>);
template std::optional<Address> Evaluate(std::span<const uint8_t>, const Registers&,
                                         const StackMemory<CopiedMemory>&, std::optional<Address>);
template std::optional<Address> Evaluate(std::span<const uint8_t>, const Registers&,
                                         const StackMemory<RemoteMemory>&, std::optional<Address>);

}  // namespace vmp::internal
