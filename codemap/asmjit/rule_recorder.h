// Follows control flow as code is emitted, and collects its rules. This is the part of
// RuleAssembler's implementation that needs no asmjit.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "codemap/asmjit/frame_state.h"
#include "codemap/layouts.h"

namespace vmp::asmjit_support {

class RuleRecorder {
 public:
  enum class LabelId : uint32_t {};

  FrameState& state() { return state_; }
  void Replace(const FrameState& state);

  // Records the current state's rule for the code from `offset` on.
  void BeginInstruction(CodeOffset offset);
  // Applies any instruction but a call. `label` is its label operand, if it has one.
  void Execute(CodeOffset offset, const machine::Instruction& instruction,
               std::optional<LabelId> label);
  // Applies a call that ends at `end`. The walker looks a caller up one byte before its return
  // address, so that byte gets a row of its own, for the state after the callee has returned.
  void EndCall(CodeOffset end, int32_t popped_bytes);

  void Bind(CodeOffset offset, LabelId label);
  // Says that a function starts at `label`. Returns the state that will hold there.
  FrameState& MarkEntry(LabelId label);

  // Only the first failure is kept, and Build returns it.
  void Fail(CodeOffset offset, const std::string& problem);
  Result<UnwindTable> Build() const;

 private:
  struct Label {
    // Before the label is bound, what all the branches to it agree on. After that, what was assumed
    // there.
    std::optional<FrameState> state;
    bool bound = false;
  };

  void Branch(CodeOffset offset, LabelId target);
  // Marks the code after a return, a trap or an unconditional jump as unreachable.
  void EndPath(bool is_indirect_jump);

  FrameState state_{layouts::AtEntry()};
  bool reachable_ = true;
  // A label that no earlier branch leads to is a case of a jump table or the head of a loop. Its
  // state is guessed to be that of the last jump. For a loop, the branch back checks the guess.
  FrameState state_at_last_jump_ = state_;
  std::map<LabelId, Label> labels_;
  std::vector<std::pair<CodeOffset, UnwindRule>> rows_;
  std::optional<Error> error_;
};

}  // namespace vmp::asmjit_support
