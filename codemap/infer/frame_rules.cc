#include "codemap/infer/frame_rules.h"

#include <algorithm>

#include "codemap/layouts.h"
#include "codemap/machine/frame_rule.h"

namespace vmp::infer {
namespace {

using Kind = Location::Kind;

// A lower bound for the caller's stack pointer, which must be above the return address's slot.
Value LowestCfa(const SymbolicFrame& frame) {
  for (const auto& [address, value] : frame.slots()) {
    if (value == Value::ReturnAddress() && IsOnStack(frame, address) &&
        LocateCfa(frame, address.Plus(kWordSize)))
      return address.Plus(kWordSize);
  }
  return frame.sp();
}

}  // namespace

Value CfaOf(const UnwindRule& rule) {
  const Location return_address = rule.return_address;
  const Value after_return = kSpAtEntry.Plus(cpu::kBytesPushedByCall);
  if (return_address.kind == Kind::kAtCfa)
    return after_return.Plus(-int64_t{return_address.offset} - kWordSize);
  const bool is_at_entry = return_address == layouts::AtEntry().return_address &&
                           rule.cfa == Cfa::At(cpu::kStackPointer, rule.cfa.offset);
  return is_at_entry ? kSpAtEntry.Plus(rule.cfa.offset) : after_return;
}

std::optional<UnwindRule> BestRuleFor(const SymbolicFrame& frame, Value cfa) {
  const bool has_cfa = LocateCfa(frame, cfa).has_value();
  std::optional<UnwindRule> rule = RuleFor(frame, has_cfa ? cfa : LowestCfa(frame));
  if (rule && !has_cfa) rule->registers[Raw(cpu::kStackPointer)] = Location::Undefined();
  return rule;
}

bool RuleHolds(const UnwindRule& rule, const SymbolicFrame& frame) {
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
         std::ranges::all_of(internal::Abi::kCalleeSaved, [&](Register reg) {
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
  } else if (exit.from.is_register()) {
    rules[0].return_address = Location::In(exit.from.reg);
  }
  // Undoes one instruction at a time, for as long as they only pop and write registers.
  for (size_t i = block.instructions.size() - 1; i-- > 0;) {
    const Instruction& in = block.instructions[i];
    const std::optional<int32_t> change = StackChangeOf(in);
    UnwindRule rule = rules.back();
    if (!change || *change < 0 || *change > UINT16_MAX - rule.cfa.offset || in.to.is_memory())
      break;
    rule.cfa.offset += *change;
    const auto source_of = [&](Register written) {
      if (in.op != Op::kPop || (in.clobbered & machine::MaskOf(written)) != 0)
        return Location::Undefined();
      return Location::AtCfa((in.to.Is(written) ? 0 : kWordSize) - rule.cfa.offset);
    };
    for (const Register reg : internal::Abi::kCalleeSaved) {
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
