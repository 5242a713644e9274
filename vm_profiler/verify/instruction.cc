#include "vm_profiler/verify/instruction.h"

#include <algorithm>
#include <utility>

#include "codemap/machine/instruction_decoder.h"
#include "vm_profiler/os/mapping.h"
#include "vm_profiler/verify/instruction_cpu.h"

namespace vmp::internal {
namespace {

using machine::Instruction;
using machine::Operand;
using Kind = InstructionEffect::Kind;
using Op = Instruction::Op;
using CodeBuffer = decltype(InstructionBytes::bytes);

std::optional<Instruction> DecodeFirst(std::span<const uint8_t> code) {
  return machine::Decode(code, Address(), 0);
}

// The decoder reads no further than the instruction goes, so the next page need not be mapped.
std::span<const uint8_t> CodeAt(Address pc) {
  return {pc.As<const uint8_t>(), kLongestInstruction};
}

// None for an operand that is not memory, or whose address is so low that it would name a register.
std::optional<Cell> MemoryCellOf(const Operand& operand, const Registers& registers) {
  if (operand.kind == Operand::Kind::kNone || operand.is_register()) return std::nullopt;
  const auto value = [&registers](Register reg) { return registers.Get(reg).value_or(Address()); };
  const Cell cell =
      CellAt(value(operand.reg) + value(operand.index).value() * operand.scale + operand.offset);
  return IsRegister(cell) ? std::nullopt : std::optional(cell);
}

std::optional<Cell> CellFor(const Operand& operand, const Registers& registers) {
  return operand.is_register() ? CellOf(operand.reg) : MemoryCellOf(operand, registers);
}

// The same instruction, with the stack slot that a call, return, push or pop implies as an operand.
// All operands are then in terms of the registers before it runs.
Instruction WithExplicitOperands(Instruction in) {
  const auto on_stack = [](int32_t offset) { return Operand::At(cpu::kStackPointer, offset); };
  if (in.op == Op::kCall) {
    in.from = {};
    in.to = cpu::kLinkRegister ? Operand::InRegister(*cpu::kLinkRegister) : on_stack(-kWordSize);
  } else if (in.op == Op::kReturn && !cpu::kLinkRegister) {
    in.from = on_stack(0);
  } else if (in.op == Op::kPush) {
    in.to = on_stack(-in.stack_bytes);
  } else if (in.op == Op::kPop) {
    in.from = on_stack(0);
    if (!in.to.is_register() && in.to.reg == cpu::kStackPointer) in.to.offset += in.stack_bytes;
  }
  return in;
}

Kind KindOf(Op op) {
  switch (op) {
    case Op::kCall:
      return Kind::kCall;
    case Op::kReturn:
      return Kind::kReturn;
    case Op::kJump:
      return Kind::kJump;
    case Op::kSystemCall:
      return Kind::kSystemCall;
    default:
      return Kind::kOther;
  }
}

bool MovesStackElsewhere(const Instruction& in) {
  if (!in.to.Is(cpu::kStackPointer)) return false;
  if (in.op == Op::kMove) return !in.from.Is(cpu::kStackPointer);
  return in.op == Op::kLoadAddress && in.from.reg != cpu::kStackPointer;
}

void NoteCopiedWords(const Instruction& in, const Registers& before, InstructionEffect& effect) {
  const bool copies = in.op == Op::kMove || in.op == Op::kExchange || in.op == Op::kPush ||
                      in.op == Op::kPop || effect.kind != Kind::kOther;
  if (!copies) return;
  effect.source = CellFor(in.from, before);
  effect.destination = CellFor(in.to, before);
  if (in.op == Op::kExchange) {
    effect.second_source = effect.destination;
    effect.second_destination = effect.source;
  } else if (in.second) {
    Operand next_word = in.memory();
    next_word.offset += kWordSize;
    effect.second_source = CellOf(*in.second);
    effect.second_destination = MemoryCellOf(next_word, before);
    if (in.loads()) std::swap(effect.second_source, effect.second_destination);
  }
}

InstructionEffect EffectOf(const Instruction& decoded, const Registers& before) {
  const Instruction in = WithExplicitOperands(decoded);
  InstructionEffect effect{.kind = KindOf(in.op),
                           .next = before.pc() + in.size,
                           .written_registers = in.WrittenRegisters(),
                           .moves_stack_elsewhere = MovesStackElsewhere(in)};
  NoteCopiedWords(in, before, effect);
  const Operand& written = in.op == Op::kExchange && in.to.is_register() ? in.from : in.to;
  if (const std::optional<Cell> cell = MemoryCellOf(written, before))
    effect.written_memory = {Address(Raw(*cell)), in.stored_bytes};
  effect.hazard = in.disturbs_stepping ? StepHazard::kKernelOrTrapFlag
                                       : StepperHazardOf(in, effect.written_memory);
  return effect;
}

}  // namespace

std::string_view WhyVerifyMustStop(StepHazard hazard) {
  if (hazard == StepHazard::kTrap) return "the function traps";
  if (hazard == StepHazard::kRestartableSequence)
    return "the function enters a restartable sequence";
  return {};
}

InstructionEffect DecodeEffect(const Registers& before) {
  // The CPU traps at bytes that are not an instruction.
  return EffectOf(DecodeFirst(CodeAt(before.pc())).value_or(Instruction{.op = Op::kTrap}), before);
}

InstructionBytes CopyInstruction(Address address) {
  InstructionBytes copy;
  copy.size = static_cast<uint8_t>(InstructionSize(CodeAt(address)));
  std::copy_n(address.As<const uint8_t>(), copy.size, copy.bytes.begin());
  return copy;
}

std::optional<InstructionEffect> TryDecodeEffect(const Registers& before) {
  CodeBuffer buffer;
  std::span code = std::span(buffer).first(kLongestInstruction);
  if (!TryCopyMemory(before.pc(), code)) {
    // A short instruction may be the last before an unmapped page.
    constexpr size_t kSmallestPage = 4096;
    code = code.first(std::min(code.size(), kSmallestPage - before.pc().value() % kSmallestPage));
    if (!TryCopyMemory(before.pc(), code)) return std::nullopt;
  }
  const std::optional<Instruction> in = DecodeFirst(code);
  return in ? std::optional(EffectOf(*in, before)) : std::nullopt;
}

// Code cannot be decoded backwards, so this tries each size that a call may have.
bool FollowsACall(Address address) {
  std::array<uint8_t, machine::kLongestCall> code{};
  return TryCopyMemory(address - code.size(), code) && machine::DecodeLastCall(code, address);
}

}  // namespace vmp::internal
