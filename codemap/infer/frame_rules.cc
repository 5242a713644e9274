#include "codemap/infer/frame_rules.h"

#include <algorithm>

#include "codemap/layouts.h"

namespace vmp::infer {
namespace {

using Kind = Location::Kind;

// A register that `address` is a fixed distance from. A rule lasts longest on the frame pointer,
// and then on the stack pointer.
std::optional<Register> BaseFor(const SymbolicFrame& frame, Value address) {
  const auto reaches = [&](Register reg) { return frame[reg].base == address.base; };
  if (frame.has_frame_pointer() && reaches(cpu::kFramePointer)) return cpu::kFramePointer;
  if (reaches(cpu::kStackPointer))
    return address.offset >= frame.sp().offset - cpu::kRedZoneSize
               ? std::optional(cpu::kStackPointer)
               : std::nullopt;
  for (const Register reg : cpu::kCalleeSaved) {
    if (reaches(reg)) return reg;
  }
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    if (reaches(static_cast<Register>(i))) return static_cast<Register>(i);
  }
  return std::nullopt;
}

// The walker reads only the stack.
bool IsOnStack(const SymbolicFrame& frame, Value address) {
  return address.is_stack_address() || address.base == frame.sp().base;
}

std::optional<Cfa> Locate(const SymbolicFrame& frame, Value cfa) {
  if (!cfa.is_known()) return std::nullopt;
  if (const auto base = BaseFor(frame, cfa)) {
    const int32_t offset = cfa.offset - frame[*base].offset;
    return *base == cpu::kStackPointer && offset < 0 ? std::nullopt
                                                     : std::optional(Cfa::At(*base, offset));
  }
  for (const auto& [address, value] : frame.slots()) {
    const auto base = value.base == cfa.base && IsOnStack(frame, address) ? BaseFor(frame, address)
                                                                          : std::nullopt;
    if (base)
      return Cfa::LoadedFrom(*base, address.offset - frame[*base].offset,
                             cfa.offset - value.offset);
  }
  return std::nullopt;
}

// A slot lasts longer than a register, and the oldest the longest.
Location Locate(const SymbolicFrame& frame, Value wanted, Value cfa) {
  for (const auto& [address, value] : frame.slots()) {
    if (value != wanted || !IsOnStack(frame, address)) continue;
    if (address.base == frame.sp().base && address.offset < frame.sp().offset - cpu::kRedZoneSize)
      continue;
    if (address.base == cfa.base && address.offset < cfa.offset)
      return Location::AtCfa(address.offset - cfa.offset);
    if (const auto base = BaseFor(frame, address))
      return Location::At(*base, address.offset - frame[*base].offset);
  }
  const uint32_t own = Raw(wanted.base) - Raw(Value::Base::kFirstIncoming);
  if (own < cpu::kRegisterCount && frame[static_cast<Register>(own)] == wanted)
    return Location::Unchanged();
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    if (frame[static_cast<Register>(i)] == wanted) return Location::In(static_cast<Register>(i));
  }
  return Location::Undefined();
}

// The caller's stack pointer is at least above the return address.
Value LowestCfa(const SymbolicFrame& frame) {
  for (const auto& [address, value] : frame.slots()) {
    if (value == Value::ReturnAddress() && IsOnStack(frame, address) &&
        Locate(frame, address.Plus(kWordSize)))
      return address.Plus(kWordSize);
  }
  return frame.sp();
}

}  // namespace

std::optional<UnwindRule> RuleFor(const SymbolicFrame& frame, Value cfa) {
  UnwindRule rule;
  std::optional<Cfa> located = Locate(frame, cfa);
  if (!located) {
    rule.registers[Raw(cpu::kStackPointer)] = Location::Undefined();
    cfa = LowestCfa(frame);
    located = Locate(frame, cfa);
  }
  rule.return_address = Locate(frame, Value::ReturnAddress(), cfa);
  if (!located || rule.return_address.kind == Kind::kUndefined) return std::nullopt;
  rule.cfa = *located;
  for (const Register reg : cpu::kCalleeSaved)
    rule.registers[Raw(reg)] = Locate(frame, Value::Incoming(reg), cfa);
  return rule;
}

bool Holds(const UnwindRule& rule, const SymbolicFrame& frame) {
  Value cfa = frame[rule.cfa.base].Plus(rule.cfa.offset);
  if (rule.cfa.kind == Cfa::Kind::kLoaded) cfa = frame.Load(cfa).Plus(rule.cfa.addend);
  const auto finds = [&](Location location, Value wanted, Value unchanged) {
    if (location.kind == Kind::kUnchanged) return unchanged == wanted;
    if (location.kind == Kind::kRegisterValue)
      return frame[location.base].Plus(location.offset) == wanted;
    const Value address =
        (location.kind == Kind::kAtCfa ? cfa : frame[location.base]).Plus(location.offset);
    // Compilers leave a popped register's rule as it was, since the red zone keeps the value.
    const bool was_popped = unchanged == wanted && address.base == frame.sp().base &&
                            address.offset < frame.sp().offset;
    return location.kind == Kind::kUndefined || was_popped || frame.Load(address) == wanted;
  };
  return finds(rule.return_address, Value::ReturnAddress(), {}) &&
         std::ranges::all_of(cpu::kCalleeSaved, [&](Register reg) {
           return finds(rule[reg], Value::Incoming(reg), frame[reg]) ||
                  Locate(frame, Value::Incoming(reg), cfa).kind == Kind::kUndefined;
         });
}

std::vector<UnwindRule> RulesBeforeExit(const Block& block) {
  using Op = Instruction::Op;
  const Instruction& exit = block.last();
  std::vector<UnwindRule> rules = {layouts::AtEntry(exit.popped_bytes)};
  if (exit.op != Op::kReturn) {
    rules[0].registers[Raw(cpu::kStackPointer)] = Location::Undefined();
  } else if (exit.from.kind == Operand::Kind::kRegister) {
    rules[0].return_address = Location::In(exit.from.reg);
  }
  for (size_t i = block.instructions.size() - 1; i-- > 0;) {
    const Instruction& in = block.instructions[i];
    const std::optional<int32_t> change = StackChangeOf(in);
    UnwindRule rule = rules.back();
    if (!change || *change < 0 || *change > UINT16_MAX - rule.cfa.offset ||
        in.to.kind == Operand::Kind::kMemory)
      break;
    rule.cfa.offset += *change;
    const auto source_of = [&](Register written) {
      if (in.op != Op::kPop || in.Clobbers(written)) return Location::Undefined();
      return Location::AtCfa((in.to.Is(written) ? 0 : kWordSize) - rule.cfa.offset);
    };
    for (const Register reg : cpu::kCalleeSaved) {
      if (rule[reg].kind == Kind::kUnchanged && in.Writes(reg))
        rule = rule.With(reg, source_of(reg));
    }
    Location& return_address = rule.return_address;
    if (return_address.kind == Kind::kRegisterValue && in.Writes(return_address.base))
      return_address = source_of(return_address.base);
    if (return_address.kind == Kind::kUndefined) break;
    rules.push_back(rule);
  }
  return rules;
}

}  // namespace vmp::infer
