#include "vm_profiler/walk/step.h"

#include "vm_profiler/walk/expression.h"

namespace vmp::internal {
namespace {

using Outcome = StepResult::Outcome;
using MaybeAddress = std::optional<Address>;

MaybeAddress Plus(MaybeAddress base, int32_t offset) {
  if (!base) return std::nullopt;
  return *base + offset;
}

// A saved register that cannot be read is merely unknown: most are never needed.
StepResult StepCommon(PackedRule rule, const StackMemory& memory, Registers& registers) {
  const MaybeAddress base = registers.Get(rule.base());
  if (!base) return {Outcome::kFailed};
  const Address return_slot = *base + rule.return_distance();
  const Address cfa = return_slot + rule.bytes_from_return_slot();
  const MaybeAddress return_address = memory.Read(return_slot);
  if (!return_address) return {Outcome::kFailed};

  for (size_t i = 0; rule.saves_registers() && i < cpu::kCalleeSaved.size(); ++i) {
    if (const size_t code = rule.slot_code(i); code != PackedRule::kUnchanged) {
      registers.Set(cpu::kCalleeSaved[i], code == PackedRule::kLost
                                              ? std::nullopt
                                              : memory.Read(return_slot + SlotOffset(i, code)));
    }
  }
  registers.ForgetScratch();
  registers.Set(cpu::kStackPointer, cfa);
  if (rule.loses_stack_pointer()) registers.DoubtStackPointer();
  registers.set_pc(rule.is_signed() ? cpu::StripSignature(*return_address) : *return_address);
  return {Outcome::kCaller};
}

// Finds what a rule's locations hold in one frame.
class FrameValues {
 public:
  FrameValues(const TableData& table, const Cfa& cfa, const StackMemory& memory,
              const Registers& registers)
      : table_(table), memory_(memory), registers_(registers) {
    cfa_ = Find(cfa);
  }

  MaybeAddress cfa() const { return cfa_; }

  MaybeAddress Find(Location location) const {
    switch (location.kind) {
      case Location::Kind::kUnchanged:
      case Location::Kind::kUndefined:
        break;
      case Location::Kind::kAtCfa:
        return memory_.Read(Plus(cfa_, location.offset));
      case Location::Kind::kAtRegister:
        return memory_.Read(Offset(location.base, location.offset));
      case Location::Kind::kAtExpression:
        return memory_.Read(Compute(location.offset));
      case Location::Kind::kCfaValue:
        return Plus(cfa_, location.offset);
      case Location::Kind::kRegisterValue:
        return Offset(location.base, location.offset);
      case Location::Kind::kExpressionValue:
        return Compute(location.offset);
    }
    return std::nullopt;
  }

  MaybeAddress FindBytecode(const InterpreterSlots& slots) const {
    if (!slots.present()) return std::nullopt;
    const auto find_or_zero = [this](Location location) {
      return location.kind == Location::Kind::kUndefined ? Address() : Find(location);
    };
    const MaybeAddress function = find_or_zero(slots.function);
    const MaybeAddress position = find_or_zero(slots.position);
    if (!function || !position) return std::nullopt;
    return *function + (static_cast<intptr_t>(position->value()) >> slots.position_shift) +
           slots.bias;
  }

 private:
  MaybeAddress Find(const Cfa& cfa) const {
    switch (cfa.kind) {
      case Cfa::Kind::kRegister:
        return Offset(cfa.base, cfa.offset);
      case Cfa::Kind::kLoaded:
        return Plus(memory_.Read(Offset(cfa.base, cfa.offset)), cfa.addend);
      case Cfa::Kind::kExpression:
        return Compute(cfa.offset);
    }
    return std::nullopt;
  }

  MaybeAddress Offset(Register base, int32_t offset) const {
    return Plus(registers_.Get(base), offset);
  }

  MaybeAddress Compute(int32_t id) const {
    return Evaluate(table_.expressions[static_cast<size_t>(id)], registers_, memory_, cfa_);
  }

  const TableData& table_;
  const StackMemory& memory_;
  const Registers& registers_;
  MaybeAddress cfa_;
};

// Not inlined, so that the common path does not pay for its stack frame.
[[gnu::noinline]] StepResult StepRare(const TableData& table, const UnwindRule& rule,
                                      const StackMemory& memory, Registers& registers) {
  const bool has_slots = rule.interpreter.present();
  if (!has_slots && rule.return_address.kind == Location::Kind::kUndefined)
    return {Outcome::kOutermost};
  const Registers callee = registers;
  const FrameValues values(table, rule.cfa, memory, callee);
  const MaybeAddress bytecode = values.FindBytecode(rule.interpreter);
  if (rule.return_address.kind == Location::Kind::kUndefined) {
    return {Outcome::kOutermost, has_slots, bytecode};
  }

  registers.ForgetScratch();
  registers.Set(cpu::kStackPointer, values.cfa());
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    if (rule.registers[i].kind == Location::Kind::kUnchanged) continue;
    registers.Set(static_cast<Register>(i), values.Find(rule.registers[i]));
  }
  const MaybeAddress return_address = values.Find(rule.return_address);
  if (!values.cfa() || !return_address) return {Outcome::kFailed, has_slots, bytecode};
  if (rule[cpu::kStackPointer].kind == Location::Kind::kUndefined) {
    registers.Set(cpu::kStackPointer, values.cfa());
    registers.DoubtStackPointer();
  } else if (!registers.Get(cpu::kStackPointer)) {
    return {Outcome::kFailed, has_slots, bytecode};
  }
  registers.set_pc(rule.return_address_signed ? cpu::StripSignature(*return_address)
                                              : *return_address);
  return {rule.signal_frame ? Outcome::kInterruptedCaller : Outcome::kCaller, has_slots, bytecode};
}

}  // namespace

StepResult Step(PackedRule rule, const StackMemory& memory, Registers& registers) {
  if (rule.is_common()) return StepCommon(rule, memory, registers);
  return rule.exists() ? StepRare(*rule.bound().table, rule.bound().rule, memory, registers)
                       : StepResult();
}

bool StepByFramePointer(const StackMemory& memory, Registers& registers) {
  const MaybeAddress record = registers.Get(cpu::kFramePointer);
  if (!record || record->value() % kWordSize != 0 || *record < registers.sp()) return false;
  const MaybeAddress return_address = memory.Read(*record + kWordSize);
  if (!return_address) return false;
  // Nothing says what the frame did to the other registers.
  registers = Registers();
  registers.set_pc(cpu::StripSignature(*return_address));
  registers.Set(cpu::kFramePointer, memory.Read(record));
  registers.Set(cpu::kStackPointer, *record + 2 * kWordSize);
  return true;
}

void MendStackPointer(PackedRule callers_rule, Registers& registers) {
  if (!cpu::kLinkRegister || !callers_rule.exists()) return;
  const MaybeAddress record = registers.Get(cpu::kFramePointer);
  if (!record) return;
  const UnwindRule rule =
      callers_rule.is_common() ? callers_rule.Unpack() : callers_rule.bound().rule;
  const Location saved = rule[cpu::kFramePointer];
  if (rule.cfa != Cfa::At(cpu::kStackPointer, rule.cfa.offset) ||
      saved.kind != Location::Kind::kAtCfa)
    return;
  const Address sp = *record - saved.offset - rule.cfa.offset;
  if (sp > registers.sp()) registers.Set(cpu::kStackPointer, sp);
}

}  // namespace vmp::internal
