#include "vm_profiler/walk/step.h"

#include "codemap/eh_frame/byte_reader.h"
#include "vm_profiler/walk/expression.h"

namespace vmp::internal {
namespace {

using Outcome = StepResult::Outcome;
using MaybeAddress = std::optional<Address>;

MaybeAddress Plus(MaybeAddress base, int32_t offset) {
  if (!base) return std::nullopt;
  return *base + offset;
}

std::span<const uint8_t> BytesOf(const Expressions& expressions, ExpressionId id) {
  if (expressions.table != nullptr) return expressions.table->expressions[static_cast<size_t>(id)];
  ByteReader block(expressions.unwind_data);
  block.Seek(static_cast<size_t>(id));
  return block.Bytes(block.Uleb());
}

// Finds what a rule's locations hold in one frame.
template <typename Memory>
class FrameValues {
 public:
  FrameValues(const Expressions& expressions, const Cfa& cfa, const StackMemory<Memory>& memory,
              const Registers& registers)
      : expressions_(expressions), memory_(memory), registers_(registers) {
    cfa_ = Find(cfa);
  }

  MaybeAddress cfa() const { return cfa_; }

  // Its callers need so much stack that they have none for its temporaries.
  [[gnu::noinline]] MaybeAddress Find(Location location) const {
    using Kind = Location::Kind;
    MaybeAddress found;
    switch (location.kind) {
      case Kind::kUnchanged:
      case Kind::kUndefined:
        break;
      case Kind::kAtCfa:
      case Kind::kCfaValue:
        found = Plus(cfa_, location.offset);
        break;
      case Kind::kAtRegister:
      case Kind::kRegisterValue:
        found = Offset(location.base, location.offset);
        break;
      case Kind::kAtExpression:
      case Kind::kExpressionValue:
        found = Compute(location.offset);
        break;
    }
    const bool is_slot = location.kind == Kind::kAtCfa || location.kind == Kind::kAtRegister ||
                         location.kind == Kind::kAtExpression;
    return is_slot ? memory_.Read(found) : found;
  }

  [[gnu::noinline]] MaybeAddress FindBytecode(const InterpreterSlots& slots) const {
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
    return Evaluate(BytesOf(expressions_, ExpressionId{id}), registers_, memory_, cfa_);
  }

  const Expressions& expressions_;
  const StackMemory<Memory>& memory_;
  const Registers& registers_;
  MaybeAddress cfa_;
};

}  // namespace

// A saved register that cannot be read is merely unknown: most are never needed.
template <typename Memory>
[[gnu::flatten]] Outcome StepCommon(PackedRule rule, const StackMemory<Memory>& memory,
                                    Registers& registers) {
  const MaybeAddress base = registers.Get(rule.base());
  if (!base) return Outcome::kFailed;
  const Address return_slot = *base + rule.return_distance();
  const Address cfa = return_slot + rule.bytes_from_return_slot();
  const MaybeAddress return_address = memory.Read(return_slot);
  if (!return_address) return Outcome::kFailed;

  for (size_t i = 0; rule.saves_registers() && i < Abi::kCalleeSaved.size(); ++i) {
    if (const size_t code = rule.slot_code(i); code != PackedRule::kUnchanged) {
      registers.Set(Abi::kCalleeSaved[i],
                    code == PackedRule::kLost
                        ? std::nullopt
                        : memory.Read(return_slot + Abi::SlotOffset(i, code)));
    }
  }
  registers.ForgetScratch();
  registers.Set(cpu::kStackPointer, cfa);
  if (rule.loses_stack_pointer()) registers.KeepStackPointerAsLowerBound();
  registers.set_pc(rule.is_signed() ? cpu::StripSignature(*return_address) : *return_address);
  return Outcome::kCaller;
}

template <typename Memory>
StepResult StepUnpacked(const UnwindRule& rule, const Expressions& expressions,
                        const StackMemory<Memory>& memory, Registers& registers) {
  const bool is_outermost = rule.return_address.kind == Location::Kind::kUndefined;
  StepResult result{.outcome = is_outermost ? Outcome::kOutermost : Outcome::kFailed,
                    .provenance = rule.provenance,
                    .has_slots = rule.interpreter.present()};
  if (is_outermost && !result.has_slots) return result;
  const Registers callee = registers;
  const FrameValues values(expressions, rule.cfa, memory, callee);
  result.bytecode = values.FindBytecode(rule.interpreter);
  if (is_outermost) return result;

  registers.ForgetScratch();
  registers.Set(cpu::kStackPointer, values.cfa());
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    if (rule.registers[i].kind == Location::Kind::kUnchanged) continue;
    registers.Set(static_cast<Register>(i), values.Find(rule.registers[i]));
  }
  const MaybeAddress return_address = values.Find(rule.return_address);
  if (!values.cfa() || !return_address) return result;
  if (rule[cpu::kStackPointer].kind == Location::Kind::kUndefined) {
    registers.Set(cpu::kStackPointer, values.cfa());
    registers.KeepStackPointerAsLowerBound();
  } else if (!registers.Get(cpu::kStackPointer)) {
    return result;
  }
  registers.set_pc(rule.return_address_signed ? cpu::StripSignature(*return_address)
                                              : *return_address);
  result.outcome = rule.signal_frame ? Outcome::kInterruptedCaller : Outcome::kCaller;
  return result;
}

template <typename Memory>
bool StepByFramePointer(const StackMemory<Memory>& memory, Registers& registers) {
  const MaybeAddress frame_pointer = registers.Get(cpu::kFramePointer);
  if (!frame_pointer || *frame_pointer < registers.sp()) return false;
  const std::optional<FrameRecord> record = ReadFrameRecord(memory, *frame_pointer);
  if (!record) return false;
  // Nothing says what the frame did to the other registers.
  registers.ForgetAll();
  registers.set_pc(record->return_address);
  registers.Set(cpu::kFramePointer, record->callers_frame_pointer);
  registers.Set(cpu::kStackPointer, *frame_pointer + sizeof(FrameRecord));
  return true;
}

void CorrectGuessedStackPointer(const UnwindRule& callers_rule, Registers& registers) {
  const MaybeAddress record = registers.Get(cpu::kFramePointer);
  const Cfa cfa = callers_rule.cfa;
  const Location saved = callers_rule[cpu::kFramePointer];
  if (!record || cfa != Cfa::At(cpu::kStackPointer, cfa.offset) ||
      saved.kind != Location::Kind::kAtCfa)
    return;
  const Address sp = *record - saved.offset - cfa.offset;
  if (sp > registers.sp()) registers.Set(cpu::kStackPointer, sp);
}

template Outcome StepCommon(PackedRule, const StackMemory<LocalMemory>&, Registers&);
template StepResult StepUnpacked(const UnwindRule&, const Expressions&,
                                 const StackMemory<LocalMemory>&, Registers&);
template bool StepByFramePointer(const StackMemory<LocalMemory>&, Registers&);

template Outcome StepCommon(PackedRule, const StackMemory<CopiedMemory>&, Registers&);
template StepResult StepUnpacked(const UnwindRule&, const Expressions&,
                                 const StackMemory<CopiedMemory>&, Registers&);
template bool StepByFramePointer(const StackMemory<CopiedMemory>&, Registers&);

template Outcome StepCommon(PackedRule, const StackMemory<RemoteMemory>&, Registers&);
template StepResult StepUnpacked(const UnwindRule&, const Expressions&,
                                 const StackMemory<RemoteMemory>&, Registers&);
template bool StepByFramePointer(const StackMemory<RemoteMemory>&, Registers&);

}  // namespace vmp::internal
