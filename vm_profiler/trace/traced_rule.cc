#include "vm_profiler/trace/traced_rule.h"

#include <utility>

namespace vmp::internal {
namespace {

using cpu::kFramePointer;
using cpu::kStackPointer;
using Kind = TracedValue::Kind;

class RuleWriter {
 public:
  RuleWriter(const Registers& sample, const TracedValue& cfa) : sample_(sample), cfa_(cfa) {}

  static Location ByFormula(const TracedValue& value) {
    if (value.kind == Kind::kRegister) return Location::In(value.base, value.offset);
    if (value.kind == Kind::kSlot && value.offset == 0)
      return Location::At(value.base, value.slot_offset);
    return Location::Undefined();
  }

  // A slot that has no formula is given by its distance in this sample.
  Location Locate(const TracedValue& value) {
    if (value.kind != Kind::kComputed || value.source == Address()) return ByFormula(value);
    // A CFA that is loaded from a slot is where the saved registers were popped from.
    constexpr size_t kLargestSaveArea = 256;
    if (const size_t below = cfa_.number.value_or(Address()) - value.source;
        cfa_.kind == Kind::kSlot && below <= kLargestSaveArea)
      return Location::AtCfa(-static_cast<int32_t>(below));
    const std::optional<Cfa> slot = InThisSample(value.source);
    return slot ? Location::At(slot->base, slot->offset) : Location::Undefined();
  }

  std::optional<Cfa> LocateCfa(const TracedValue& sp) {
    if (sp.kind == Kind::kRegister) return Cfa::At(sp.base, sp.offset);
    if (sp.kind == Kind::kSlot) return Cfa::LoadedFrom(sp.base, sp.slot_offset, sp.offset);
    return sp.kind == Kind::kComputed && sp.number ? InThisSample(*sp.number) : std::nullopt;
  }

  bool holds_for_any_sample() const { return holds_for_any_sample_; }

 private:
  std::optional<Cfa> InThisSample(Address address) {
    const Register base = sample_.Get(kStackPointer) ? kStackPointer : kFramePointer;
    const auto distance = static_cast<int64_t>(address - sample_.Get(base).value_or(Address()));
    if (!std::in_range<int32_t>(distance)) return std::nullopt;
    holds_for_any_sample_ = false;
    return Cfa::At(base, static_cast<int32_t>(distance));
  }

  const Registers& sample_;
  const TracedValue& cfa_;
  bool holds_for_any_sample_ = true;
};

bool IsDefined(Location location) { return location.kind != Location::Kind::kUndefined; }

TracedValue ValueAt(Location location, const TracedFrame& frame, const TracedValue& cfa) {
  switch (location.kind) {
    case Location::Kind::kAtCfa:
      return frame.Load(cfa.Plus(location.offset));
    case Location::Kind::kAtRegister:
      return frame.Load(frame[location.base].Plus(location.offset));
    case Location::Kind::kCfaValue:
      return cfa.Plus(location.offset);
    case Location::Kind::kRegisterValue:
      return frame[location.base].Plus(location.offset);
    default:
      return {};
  }
}

}  // namespace

std::optional<TracedRule> RuleAtReturn(const Registers& sample, const TracedFrame& caller,
                                       const TracedValue& return_address) {
  RuleWriter writer(sample, caller.sp());
  UnwindRule rule{.return_address = writer.Locate(return_address),
                  .return_address_signed = kSignsReturnAddresses,
                  .provenance = Provenance::kInferred};
  if (!IsDefined(rule.return_address)) return std::nullopt;
  const Location& slot = rule.return_address;
  const bool is_in_slot = slot.kind == Location::Kind::kAtRegister;

  // Code that keeps a frame pointer and pops a variable number of arguments has callers that keep
  // one too. They need no stack pointer, and a rule that gives none can be used again.
  const bool can_do_without_sp =
      caller.sp().kind == Kind::kComputed && is_in_slot && slot.base == kFramePointer;
  const bool is_sp_too_low =
      caller.sp().number.value_or(Address()) < sample.sp() && slot.kind != Location::Kind::kAtCfa;
  const std::optional<Cfa> cfa =
      can_do_without_sp || is_sp_too_low ? std::nullopt : writer.LocateCfa(caller.sp());
  if (cfa) {
    rule.cfa = *cfa;
  } else {
    rule.cfa = is_in_slot ? Cfa::At(slot.base, slot.offset + kWordSize) : Cfa::At(kStackPointer, 0);
    rule.registers[Raw(kStackPointer)] = Location::Undefined();
  }

  for (const Register reg : Abi::kCalleeSaved) {
    const bool is_worth_locating = reg == kFramePointer || !writer.holds_for_any_sample() ||
                                   slot.kind == Location::Kind::kAtCfa;
    const Location location =
        is_worth_locating ? writer.Locate(caller[reg]) : RuleWriter::ByFormula(caller[reg]);
    if (location != Location::In(reg)) rule.registers[Raw(reg)] = location;
  }
  // A walk must not come round to the same return address again.
  if (slot.kind == Location::Kind::kRegisterValue && IsCalleeSaved(slot.base) &&
      rule[slot.base] == Location::Unchanged())
    rule.registers[Raw(slot.base)] = Location::Undefined();
  return TracedRule{rule, writer.holds_for_any_sample()};
}

std::optional<TracedValue> ApplyKnownRule(const UnwindRule& rule, TracedFrame& frame) {
  if (rule.cfa.kind == Cfa::Kind::kExpression || rule.signal_frame) return std::nullopt;
  const TracedFrame callee = frame;
  TracedValue cfa = callee[rule.cfa.base].Plus(rule.cfa.offset);
  if (rule.cfa.kind == Cfa::Kind::kLoaded) cfa = callee.Load(cfa).Plus(rule.cfa.addend);
  frame.Set(kStackPointer, cfa);
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    if (rule.registers[i].kind != Location::Kind::kUnchanged)
      frame.Set(static_cast<Register>(i), ValueAt(rule.registers[i], callee, cfa));
  }
  return ValueAt(rule.return_address, callee, cfa);
}

}  // namespace vmp::internal
