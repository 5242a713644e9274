// Part of RuleAssembler's implementation.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "codemap/machine/instruction.h"
#include "codemap/unwind_rule.h"

namespace vmp::machine {
class SymbolicFrame;
}

namespace vmp::asmjit_support {

// What RuleAssembler knows about a frame between two instructions.
//
// The SymbolicFrame that does the work is the one that inference uses. What differs is how loops
// are handled. Inference has all the code, and revisits a loop until its frame settles. An
// assembler sees each instruction once, so it assumes as little as it can at a label
// (DropSpareCopies), and checks each later branch to that label against what it assumed
// (FindChangeSince).
class FrameState {
 public:
  explicit FrameState(const UnwindRule& rule);
  FrameState(const FrameState& other);
  FrameState& operator=(const FrameState& other);
  ~FrameState();

  // Applies an instruction. A call has no effect until ReturnFromCall.
  void Execute(const machine::Instruction& instruction);
  void ReturnFromCall(int32_t popped_bytes);
  void ForgetStackPointer();
  // Says that the frame pointer is an ordinary register, even while it points at its saved value.
  void OmitFramePointer();

  // None if the CFA or the return address has been lost.
  std::optional<UnwindRule> Rule() const;

  // Joins two paths, by keeping only what is true in both states.
  void Meet(const FrameState& other);
  // Keeps only the stack pointer and what the rule uses, so that a loop may change the rest.
  void DropSpareCopies();
  // Names a register or a slot that `earlier` relies on and that now holds something else.
  std::optional<std::string> FindChangeSince(const FrameState& earlier) const;

 private:
  // What a SymbolicFrame has no place for.
  struct Attributes {
    InterpreterSlots interpreter;
    bool is_outermost = false;
    // It stays set once the code has signed, since stripping an unsigned address does no harm.
    bool may_be_signed = false;
    bool omits_frame_pointer = false;
    uint32_t anchor_count = 0;
  };

  template <typename Change>
  void Apply(const Change& change);
  void CheckFramePointer();

  // Never null. It is held by pointer so that this header, which is installed, needs no Boost.
  std::unique_ptr<machine::SymbolicFrame> frame_;
  Attributes attributes_;
};

}  // namespace vmp::asmjit_support
