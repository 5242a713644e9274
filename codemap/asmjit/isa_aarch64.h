// Part of RuleAssembler's implementation.
#pragma once

#include <asmjit/arm/a64assembler.h>
#include <asmjit/arm/a64compiler.h>
#include <asmjit/core.h>

#include <algorithm>
#include <optional>
#include <span>

#include "codemap/asmjit/versions.h"
#include "codemap/machine/instruction_decoder.h"

namespace vmp::asmjit_support {

namespace isa = asmjit::a64;
inline constexpr asmjit::Arch kArch = asmjit::Arch::kAArch64;

inline asmjit::InstId CallInstruction(const asmjit::Operand& target) {
  return IsRegister(target) ? isa::Inst::kIdBlr : isa::Inst::kIdBl;
}

// Decodes the emitted code. The A64 decoder needs no library, and the encoding says more plainly
// than asmjit's operands what an instruction writes.
inline std::optional<machine::Instruction> Describe(const asmjit::BaseInst& /*instruction*/,
                                                    std::span<const asmjit::Operand_> /*operands*/,
                                                    std::span<const uint8_t> code) {
  // asmjit turns the move of a wide constant into several instructions. They all write the same
  // register, so the last one stands for the rest.
  const std::span last = code.last(std::min(code.size(), sizeof(uint32_t)));
  // The CPU traps at a word that does not decode, such as udf.
  constexpr machine::Instruction kUndefined{.op = machine::Instruction::Op::kTrap};
  return machine::Decode(last, Address(), 0).value_or(kUndefined);
}

}  // namespace vmp::asmjit_support
