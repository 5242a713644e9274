// Follows control flow as code is emitted, and keeps its rules. Part of RuleAssembler's
// implementation, which needs no asmjit.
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
  void Replace(FrameState state);

  // The current state holds for code from `offset` on.
  void BeginInstruction(CodeOffset offset);
  // A caller is looked up one byte before its return address, and has the state after the return.
  void EndCall(CodeOffset end, int32_t popped_bytes);

  void Branch(CodeOffset offset, LabelId target);
  // After a return or an unconditional jump.
  void EndPath(bool is_indirect_jump);
  void Bind(CodeOffset offset, LabelId label);
  // Returns the state that will hold there.
  FrameState& MarkEntry(LabelId label);

  void Fail(CodeOffset offset, const std::string& problem);
  Result<UnwindTable> Build() const;

 private:
  struct Label {
    std::optional<FrameState> state;  // Until it is bound, what all branches to it agree on.
    bool bound = false;
  };

  FrameState state_{layouts::AtEntry()};
  bool reachable_ = true;
  // For a label that no earlier branch leads to: it is a case of a jump table, or the head of a
  // loop, in which case the branch back is checked against this guess.
  FrameState state_at_last_jump_ = state_;
  std::map<LabelId, Label> labels_;
  std::vector<std::pair<CodeOffset, UnwindRule>> rows_;
  std::optional<Error> error_;
};

}  // namespace vmp::asmjit_support
