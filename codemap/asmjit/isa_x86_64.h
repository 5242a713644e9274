// What an x86-64 instruction does to a frame. Part of RuleAssembler's implementation.
#pragma once

#include <asmjit/x86.h>

#include <algorithm>
#include <array>
#include <span>

#include "codemap/asmjit/control.h"
#include "codemap/asmjit/frame_state.h"

namespace vmp::asmjit_support {

namespace isa = asmjit::x86;
inline constexpr asmjit::Arch kArch = asmjit::Arch::kX64;

using Operands = std::span<const asmjit::Operand_, asmjit::Globals::kMaxOpCount>;

class X86Effects {
 public:
  X86Effects(FrameState& state, const asmjit::BaseInst& instruction, Operands operands)
      : state_(state), instruction_(instruction), operands_(operands) {}

  // Fails for an instruction that it cannot follow.
  bool Apply() {
    namespace Inst = asmjit::x86::Inst;
    using enum Register;
    const asmjit::Operand_& first = operands_[0];
    const asmjit::Operand_& second = operands_[1];
    switch (instruction_.id()) {
      case Inst::kIdPush:
      case Inst::kIdPushfq:
        Push(Read(first));
        return first.size() != 2;
      case Inst::kIdPop:
      case Inst::kIdPopfq:
        Write(first, Pop());
        return first.size() != 2;
      case Inst::kIdLeave:
        state_.Set(kRsp, state_.Get(kRbp));
        state_.Set(kRbp, Pop());
        return true;
      case Inst::kIdEnter:
        return false;
      case Inst::kIdMov:
        Write(first, Read(second));
        return true;
      case Inst::kIdLea:
        Write(first, AddressOf(second));
        return true;
      case Inst::kIdXchg: {
        const Symbolic old_first = Read(first);
        Write(first, Read(second));
        Write(second, old_first);
        return true;
      }
      case Inst::kIdAdd:
      case Inst::kIdSub: {
        if (!second.isImm()) break;
        const int64_t amount = second.as<asmjit::Imm>().value();
        Write(first, Read(first).Plus(instruction_.id() == Inst::kIdAdd ? amount : -amount));
        return true;
      }
      case Inst::kIdJmp:
      case Inst::kIdRet:
        return true;
      default:
        break;
    }
    ForgetImplicitOutputs();
    return ForgetWrittenOperands();
  }

 private:
  static Register RegisterWithId(uint32_t id) {
    using enum Register;
    static constexpr std::array kByEncoding = {kRax, kRcx, kRdx, kRbx, kRsp, kRbp, kRsi, kRdi,
                                               kR8,  kR9,  kR10, kR11, kR12, kR13, kR14, kR15};
    return kByEncoding[id % kByEncoding.size()];
  }

  // A memory operand's size may be left to the other operand, or to the instruction.
  uint32_t SizeOf(const asmjit::Operand_& operand) const {
    if (operand.size() != 0) return operand.size();
    const uint32_t widest = std::ranges::max(operands_, {}, &asmjit::Operand_::size).size();
    return widest != 0 ? widest : kWordSize;
  }

  Symbolic AddressOf(const asmjit::Operand_& operand) const {
    const auto& memory = operand.as<asmjit::x86::Mem>();
    if (!operand.isMem() || memory.baseType() != asmjit::RegType::kGp64 || memory.hasIndex() ||
        memory.hasSegment()) {
      return {};
    }
    return state_.Get(RegisterWithId(memory.baseId())).Plus(memory.offset());
  }

  Symbolic Read(const asmjit::Operand_& operand) const {
    if (SizeOf(operand) != kWordSize) return {};
    if (asmjit::BaseReg::isGp(operand)) return state_.Get(RegisterWithId(operand.id()));
    return operand.isMem() ? state_.Load(AddressOf(operand)) : Symbolic();
  }

  void Write(const asmjit::Operand_& operand, Symbolic value) {
    if (operand.isMem()) state_.Store(AddressOf(operand), SizeOf(operand), value);
    if (asmjit::BaseReg::isGp(operand)) {
      state_.Set(RegisterWithId(operand.id()), operand.size() == kWordSize ? value : Symbolic());
    }
  }

  void Push(Symbolic value) {
    state_.Set(Register::kRsp, state_.Get(Register::kRsp).Plus(-kWordSize));
    state_.Store(state_.Get(Register::kRsp), kWordSize, value);
  }

  Symbolic Pop() {
    const Symbolic value = state_.Load(state_.Get(Register::kRsp));
    state_.Set(Register::kRsp, state_.Get(Register::kRsp).Plus(kWordSize));
    return value;
  }

  // asmjit lets these leave out their fixed registers, and then does not report them.
  void ForgetImplicitOutputs() {
    namespace Inst = asmjit::x86::Inst;
    using enum Register;
    const auto forget = [this](auto... registers) { (state_.Set(registers, {}), ...); };
    switch (instruction_.id()) {
      case Inst::kIdImul:
        if (operands_[1].isNone()) forget(kRax, kRdx);
        break;
      case Inst::kIdMul:
      case Inst::kIdDiv:
      case Inst::kIdIdiv:
      case Inst::kIdRdtsc:
      case Inst::kIdCmpxchg8b:
      case Inst::kIdCmpxchg16b:
      case Inst::kIdXgetbv:
        forget(kRax, kRdx);
        break;
      case Inst::kIdCwd:
      case Inst::kIdCdq:
      case Inst::kIdCqo:
        forget(kRdx);
        break;
      case Inst::kIdCbw:
      case Inst::kIdCwde:
      case Inst::kIdCdqe:
      case Inst::kIdCmpxchg:
      case Inst::kIdLahf:
        forget(kRax);
        break;
      case Inst::kIdMovs:
      case Inst::kIdStos:
      case Inst::kIdLods:
      case Inst::kIdScas:
      case Inst::kIdCmps:
        forget(kRsi, kRdi, kRcx);
        break;
      case Inst::kIdLoop:
      case Inst::kIdLoope:
      case Inst::kIdLoopne:
      case Inst::kIdPcmpestri:
      case Inst::kIdPcmpistri:
        forget(kRcx);
        break;
      case Inst::kIdRdtscp:
        forget(kRax, kRcx, kRdx);
        break;
      case Inst::kIdCpuid:
        forget(kRax, kRbx, kRcx, kRdx);
        break;
      case Inst::kIdSyscall:
        forget(kRax, kRcx, kR11);
        break;
      default:
        break;
    }
  }

  bool ForgetWrittenOperands() {
    const auto count = static_cast<size_t>(
        std::ranges::find_if(operands_, &asmjit::Operand_::isNone) - operands_.begin());
    // In the short forms, asmjit would take the one operand for the left-out output.
    namespace Inst = asmjit::x86::Inst;
    const asmjit::InstId id = instruction_.id();
    if (count == 1 &&
        (id == Inst::kIdMul || id == Inst::kIdImul || id == Inst::kIdDiv || id == Inst::kIdIdiv)) {
      return true;
    }
    asmjit::InstRWInfo access{};
    if (asmjit::InstAPI::queryRWInfo(asmjit::Arch::kX64, instruction_, operands_.data(), count,
                                     &access) != asmjit::kErrorOk) {
      return false;
    }
    for (size_t i = 0; i < count; ++i) {
      if (access.operand(i).isWrite()) Write(operands_[i], {});
    }
    return true;
  }

  FrameState& state_;
  const asmjit::BaseInst& instruction_;
  Operands operands_;
};

inline asmjit::InstId CallInstruction(const asmjit::Operand& /*target*/) {
  return isa::Inst::kIdCall;
}

inline Control Follow(FrameState& state, const asmjit::BaseInst& instruction, Operands operands,
                      std::span<const uint8_t> /*code*/) {
  const asmjit::InstId id = instruction.id();
  if (id == isa::Inst::kIdCall) return Control::kCall;
  if (!X86Effects(state, instruction, operands).Apply()) return Control::kUnknown;
  if (id == isa::Inst::kIdJmp) return Control::kJump;
  if (id == isa::Inst::kIdRet || id == isa::Inst::kIdUd2) return Control::kEnds;
  return std::ranges::any_of(operands, &asmjit::Operand_::isLabel) ? Control::kBranch
                                                                   : Control::kGoesOn;
}

}  // namespace vmp::asmjit_support
