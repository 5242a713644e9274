#include "codemap/asmjit/rule_recorder.h"

namespace vmp::asmjit_support {

void RuleRecorder::Replace(const FrameState& state) {
  state_ = state;
  reachable_ = true;
}

void RuleRecorder::BeginInstruction(CodeOffset offset) {
  const std::optional<UnwindRule> rule = state_.Rule();
  if (!rule) {
    Fail(offset, "the CFA or the return address is lost; say where it is with Assume");
  } else if (rows_.empty() || rows_.back().second != *rule) {
    if (!rows_.empty() && rows_.back().first == offset) rows_.pop_back();
    rows_.emplace_back(offset, *rule);
  }
}

void RuleRecorder::Execute(CodeOffset offset, const machine::Instruction& instruction,
                           std::optional<LabelId> label) {
  using Op = machine::Instruction::Op;
  const Op op = instruction.op;
  state_.Execute(instruction);
  if (label && (op == Op::kBranch || op == Op::kJump)) Branch(offset, *label);
  if (op == Op::kJump || op == Op::kReturn || op == Op::kTrap)
    EndPath(/*is_indirect_jump=*/op == Op::kJump && !label);
}

void RuleRecorder::EndCall(CodeOffset end, int32_t popped_bytes) {
  state_.ReturnFromCall(popped_bytes);
  BeginInstruction(CodeOffset{Raw(end) - 1});
}

void RuleRecorder::Branch(CodeOffset offset, LabelId target) {
  if (!reachable_) return;
  state_at_last_jump_ = state_;
  auto& [state, bound] = labels_[target];
  if (!state) {
    state = state_;
  } else if (!bound) {
    state->Meet(state_);
  } else if (const auto changed = state_.FindChangeSince(*state)) {
    Fail(offset, "this branch goes back to a label where " + *changed + " was different");
  }
}

void RuleRecorder::EndPath(bool is_indirect_jump) {
  if (reachable_ && is_indirect_jump) state_at_last_jump_ = state_;
  state_ = state_at_last_jump_;
  reachable_ = false;
}

void RuleRecorder::Bind(CodeOffset offset, LabelId label) {
  auto& [state, bound] = labels_[label];
  if (state && reachable_) {
    const bool had_rule = state_.Rule() && state->Rule();
    state_.Meet(*state);
    if (had_rule && !state_.Rule()) Fail(offset, "the paths to this label have different frames");
  } else if (state) {
    state_ = *state;
  }
  state_.DropSpareCopies();
  state = state_;
  bound = true;
  reachable_ = true;
}

FrameState& RuleRecorder::MarkEntry(LabelId label) {
  return labels_[label].state.emplace(layouts::AtEntry());
}

void RuleRecorder::Fail(CodeOffset offset, const std::string& problem) {
  if (!error_) error_ = InvalidArgument("at offset " + ToHex(Raw(offset)) + ", " + problem);
}

Result<UnwindTable> RuleRecorder::Build() const {
  if (error_) return *error_;
  UnwindTableBuilder builder;
  for (const auto& [offset, rule] : rows_) builder.Add(offset, rule);
  return builder.Build();
}

}  // namespace vmp::asmjit_support
