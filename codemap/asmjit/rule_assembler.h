// Header-only, so that it works with the asmjit that the VM already has.
#pragma once

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "codemap/asmjit/isa.h"
#include "codemap/asmjit/rule_recorder.h"
#include "codemap/asmjit/versions.h"
#include "codemap/machine/stack_probes.h"
#include "codemap/region.h"

namespace vmp {

// This CPU's assembler, which also works out each instruction's unwind rule as it emits it.
//
// It follows the stack pointer, the return address and the callee-saved registers through pushes,
// pops, moves, lea, additions of constants, calls and branches, and so through asmjit's own
// emitProlog and emitEpilog, and through Win64's stack probes. It starts at the entry of a function
// that pops nothing. Where it loses track, or two paths disagree, Rules fails with the offset and
// the cause.
//
// It cannot see that a store through an unrelated pointer hits a saved value, or that a new stack
// pointer has left one behind. Call Assume before such code. All code goes in one section.
class RuleAssembler : public asmjit_support::isa::Assembler {
 public:
  using State = asmjit_support::FrameState;

  explicit RuleAssembler(asmjit::CodeHolder* code) : Assembler(code) {}

  // Says that `rule` holds from here on, and forgets all else.
  void Assume(const UnwindRule& rule) { recorder_.Replace(State(rule)); }
  // The rule for the next instruction, or one with no return address if that has been lost.
  UnwindRule CurrentRule() { return recorder_.state().Rule().value_or(UnwindRule()); }
  // Call this before a loop that pushes, or a call that pops, a number of bytes known only at run
  // time.
  void ForgetStackPointer() { recorder_.state().ForgetStackPointer(); }
  // The state cannot be derived for code that follows an epilogue and that no earlier branch leads
  // to. Save it in the function's body, and restore it before such code.
  State SaveState() { return recorder_.state(); }
  void RestoreState(const State& state) { recorder_.Replace(state); }
  // Says that another function starts at `label`, which is not yet bound.
  void MarkEntry(const asmjit::Label& label) { recorder_.MarkEntry(IdOf(label)); }

  // This is emitProlog, or emit_prolog from asmjit 1.18 on.
  //
  // To realign the stack, asmjit sets up a frame pointer even in a function that goes on to use
  // that register for something else. The rules must not rely on it then.
  asmjit::Error VMP_ASMJIT_EMIT_PROLOG(const asmjit::FuncFrame& frame) {
    if (!asmjit_support::KeepsFramePointer(frame)) recorder_.state().OmitFramePointer();
    return Assembler::VMP_ASMJIT_EMIT_PROLOG(frame);
  }

  // Calls a function that pops its own arguments.
  asmjit::Error CallPopping(const asmjit::Operand& target, int32_t popped_bytes) {
    popped_by_next_call_ = popped_bytes;
    return emit(asmjit_support::CallInstruction(target), target);
  }

  // Sets the source position of the code that is emitted from here on.
  void SetPosition(SourcePosition position,
                   InlinedCallIndex inlined_call = InlinedCallIndex::kNone) {
    if (!positions_.empty() && positions_.back().start == here()) positions_.pop_back();
    if (positions_.empty() || positions_.back().position != position ||
        positions_.back().inlined_call != inlined_call) {
      positions_.push_back({here(), position, inlined_call});
    }
  }

  // The rules and the positions for a Region that holds all the code emitted so far.
  Result<UnwindTable> Rules() const { return recorder_.Build(); }
  std::vector<PositionRow> Positions() const {
    const bool last_is_empty = !positions_.empty() && positions_.back().start == here();
    return {positions_.begin(), positions_.end() - (last_is_empty ? 1 : 0)};
  }

  CodeOffset here() const { return static_cast<CodeOffset>(offset()); }

  asmjit::Error _emit(asmjit::InstId id, const asmjit::Operand_& first,
                      const asmjit::Operand_& second, const asmjit::Operand_& third,
                      const asmjit::Operand_* rest) override {
    const CodeOffset start = here();
    const asmjit::BaseInst instruction = asmjit_support::PendingInstruction(*this, id);
    const int32_t popped_bytes = std::exchange(popped_by_next_call_, 0);
    const asmjit::Error error = Assembler::_emit(id, first, second, third, rest);
    if (error != asmjit::kErrorOk) {
      recorder_.Fail(start, "asmjit failed: " + asmjit_support::ErrorText(error));
      return error;
    }
    if (arch() != asmjit_support::kArch || !asmjit_support::IsInTextSection(*this)) {
      recorder_.Fail(start, "the code is not for this CPU, or not in the text section");
    }
    recorder_.BeginInstruction(start);
    Follow(instruction, {first, second, third, rest[0], rest[1], rest[2]}, start, popped_bytes);
    return asmjit::kErrorOk;
  }

  asmjit::Error bind(const asmjit::Label& label) override {
    recorder_.Bind(here(), IdOf(label));
    return Assembler::bind(label);
  }

  // Padding in code may be executed, so it needs a rule too.
  asmjit::Error align(asmjit::AlignMode mode, uint32_t alignment) override {
    const CodeOffset start = here();
    const asmjit::Error error = Assembler::align(mode, alignment);
    if (mode == asmjit::AlignMode::kCode && here() != start) recorder_.BeginInstruction(start);
    return error;
  }

 private:
  friend Result<UnwindTable> FinalizeWithRules(asmjit_support::isa::Compiler& compiler);

  static asmjit_support::RuleRecorder::LabelId IdOf(const asmjit::Operand_& label) {
    return asmjit_support::RuleRecorder::LabelId{label.id()};
  }

  void Follow(const asmjit::BaseInst& instruction,
              const std::array<asmjit::Operand_, asmjit::Globals::kMaxOpCount>& operands,
              CodeOffset start, int32_t popped_bytes) {
    const std::span bytes = asmjit_support::EmittedBytes(*this).subspan(Raw(start));
    std::optional<machine::Instruction> described =
        asmjit_support::Describe(instruction, operands, bytes);
    if (described) stack_probes_.Follow(*described, bytes);
    if (!described) {
      recorder_.Fail(start, "the instruction's effect on the frame is not known");
    } else if (described->op == machine::Instruction::Op::kCall) {
      recorder_.EndCall(here(), popped_bytes);
    } else {
      // NOLINTNEXTLINE(readability-qualified-auto): in MSVC's library, it is no pointer.
      const auto label = std::ranges::find_if(operands, asmjit_support::IsLabel);
      recorder_.Execute(start, *described,
                        label != operands.end() ? std::optional(IdOf(*label)) : std::nullopt);
    }
  }

  asmjit_support::RuleRecorder recorder_;
  machine::StackProbes stack_probes_;
  std::vector<PositionRow> positions_;
  int32_t popped_by_next_call_ = 0;
};

// Use in place of `compiler.finalize()`. Returns the rules for all of the compiler's functions.
inline Result<UnwindTable> FinalizeWithRules(asmjit_support::isa::Compiler& compiler) {
  const auto failure = [](asmjit::Error error) {
    return InvalidArgument("asmjit failed: " + asmjit_support::ErrorText(error));
  };
  if (const asmjit::Error error = asmjit_support::RunPasses(compiler); error != asmjit::kErrorOk)
    return failure(error);
  RuleAssembler assembler(compiler.code());
  asmjit_support::CopyOptions(compiler, assembler);
  for (asmjit::BaseNode* node = asmjit_support::FirstNode(compiler); node != nullptr;
       node = node->next()) {
    if (!asmjit_support::IsFunction(*node)) continue;
    const auto& function = *node->as<asmjit::FuncNode>();
    RuleAssembler::State& entry =
        assembler.recorder_.MarkEntry(RuleAssembler::IdOf(function.label()));
    if (!asmjit_support::KeepsFramePointer(function.frame())) entry.OmitFramePointer();
  }
  if (const asmjit::Error error = asmjit_support::Serialize(compiler, assembler);
      error != asmjit::kErrorOk)
    return failure(error);
  return assembler.Rules();
}

}  // namespace vmp
