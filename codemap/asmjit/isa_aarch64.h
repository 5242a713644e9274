// Part of RuleAssembler's implementation.
#pragma once

#include <asmjit/arm/a64assembler.h>
#include <asmjit/arm/a64compiler.h>
#include <asmjit/core.h>

#include "codemap/asmjit/effects_aarch64.h"

namespace vmp::asmjit_support {

namespace isa = asmjit::a64;
inline constexpr asmjit::Arch kArch = asmjit::Arch::kAArch64;

inline asmjit::InstId CallInstruction(const asmjit::Operand& target) {
  return target.isReg() ? isa::Inst::kIdBlr : isa::Inst::kIdBl;
}

// The encoding says more plainly than asmjit's operands what an instruction writes.
inline Control Follow(FrameState& state, const asmjit::BaseInst& /*instruction*/,
                      std::span<const asmjit::Operand_> /*operands*/,
                      std::span<const uint8_t> code) {
  return FollowCode(state, code);
}

}  // namespace vmp::asmjit_support
