#include "codemap/asmjit/frame_state.h"

#include <algorithm>

#include "codemap/machine/frame_rule.h"
#include "codemap/machine/symbolic_frame.h"

namespace vmp::asmjit_support {
namespace {

using machine::SymbolicFrame;
using machine::Value;
using Slot = SymbolicFrame::Slot;

constexpr Value kCfa = Value::FromOrigin(0);

}  // namespace

FrameState::FrameState(const UnwindRule& rule)
    : frame_(std::make_unique<SymbolicFrame>(rule, kCfa, machine::Tracking::kStackAddresses)),
      attributes_{.interpreter = rule.interpreter,
                  .is_outermost = rule.return_address.kind == Location::Kind::kUndefined,
                  .may_be_signed = rule.return_address_signed} {
  CheckFramePointer();
}

FrameState::FrameState(const FrameState& other)
    : frame_(std::make_unique<SymbolicFrame>(*other.frame_)), attributes_(other.attributes_) {}

FrameState& FrameState::operator=(const FrameState& other) {
  if (this == &other) return *this;
  *frame_ = *other.frame_;
  attributes_ = other.attributes_;
  return *this;
}

FrameState::~FrameState() = default;

// Inference keeps to a frame pointer until that register is next set. Here the rule decides what is
// kept at a label, so it must leave the frame pointer as soon as the frame record is gone.
void FrameState::CheckFramePointer() {
  const bool points_at_record =
      frame_->Load((*frame_)[cpu::kFramePointer]) == Value::Incoming(cpu::kFramePointer);
  if (attributes_.omits_frame_pointer || !points_at_record) frame_->OmitFramePointer();
}

// Runs `change` with an anchor that is not in use, and counts that anchor if the frame takes it.
template <typename Change>
void FrameState::Apply(const Change& change) {
  const Value new_anchor = Value::Anchor(attributes_.anchor_count);
  change(new_anchor);
  if (frame_->sp().base == new_anchor.base) ++attributes_.anchor_count;
  CheckFramePointer();
}

void FrameState::Execute(const machine::Instruction& instruction) {
  Apply([&](Value anchor) { frame_->Execute(instruction, anchor); });
  if (instruction.op == machine::Instruction::Op::kSign) attributes_.may_be_signed = true;

  // Once a register is restored, the code may reuse its slot through a pointer that is not
  // followed, as a tail call does when it moves its arguments. So the rule must stop using that
  // slot.
  for (const Register reg : cpu::kCalleeSaved) {
    const Value callers = Value::Incoming(reg);
    if ((*frame_)[reg] == callers && instruction.Writes(reg))
      frame_->ForgetSlotsIf([callers](const Slot& slot) { return slot.value == callers; });
  }
}

void FrameState::ReturnFromCall(int32_t popped_bytes) {
  Apply([&](Value anchor) { frame_->ReturnFromCall(popped_bytes, anchor); });
}

void FrameState::ForgetStackPointer() {
  Apply([&](Value anchor) { frame_->ForgetStackPointer(anchor); });
}

void FrameState::OmitFramePointer() {
  attributes_.omits_frame_pointer = true;
  frame_->OmitFramePointer();
}

std::optional<UnwindRule> FrameState::Rule() const {
  if (attributes_.is_outermost) {
    return UnwindRule{.return_address = Location::Undefined(),
                      .interpreter = attributes_.interpreter};
  }
  std::optional<UnwindRule> rule = machine::RuleFor(*frame_, kCfa);
  if (rule) {
    rule->interpreter = attributes_.interpreter;
    rule->return_address_signed = attributes_.may_be_signed;
  }
  return rule;
}

void FrameState::Meet(const FrameState& other) {
  const Attributes& others = other.attributes_;
  if (attributes_.interpreter != others.interpreter) attributes_.interpreter = {};
  attributes_.may_be_signed |= others.may_be_signed;
  attributes_.omits_frame_pointer |= others.omits_frame_pointer;
  attributes_.anchor_count = std::max(attributes_.anchor_count, others.anchor_count);
  Apply([&](Value anchor) { frame_->Meet(*other.frame_, anchor); });
}

void FrameState::DropSpareCopies() {
  const std::optional<UnwindRule> rule = Rule();
  if (!rule) return;
  const auto forget_if_spare = [&](const auto& forget) {
    const SymbolicFrame before = *frame_;
    forget();
    if (Rule() != rule) *frame_ = before;
  };
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    const auto reg = static_cast<Register>(i);
    if (reg != cpu::kStackPointer && (*frame_)[reg].is_known())
      forget_if_spare([&] { frame_->ForgetRegister(reg); });
  }
  for (size_t i = frame_->slots().size(); i-- > 0;) {
    const Slot candidate = frame_->slots()[i];
    forget_if_spare(
        [&] { frame_->ForgetSlotsIf([&](const Slot& slot) { return slot == candidate; }); });
  }
}

std::optional<std::string> FrameState::FindChangeSince(const FrameState& earlier) const {
  const SymbolicFrame& assumed = *earlier.frame_;
  // An anchor is only a name for an unknown address, so it matters only if a slot is found from it.
  const auto matters = [&assumed](Value value) {
    if (!value.is_anchored()) return value.is_known();
    return std::ranges::any_of(
        assumed.slots(), [value](const Slot& slot) { return slot.address.base == value.base; });
  };
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    const auto reg = static_cast<Register>(i);
    if (matters(assumed[reg]) && (*frame_)[reg] != assumed[reg])
      return std::string(cpu::kRegisterNames[i]);
  }
  for (const Slot& slot : assumed.slots()) {
    if (frame_->Load(slot.address) != slot.value) return "a saved value's slot";
  }
  return std::nullopt;
}

}  // namespace vmp::asmjit_support
