// Gives the walker a RuleFinder. Everything here is async-signal-safe if its parts are.
#pragma once

#include "vm_profiler/walk/rule_finder.h"
#include "vm_profiler/walk/stack_cursor.h"
#include "vm_profiler/walk/step.h"

namespace vmp::internal {

// Any of the walker's views of a code map, with a finder for the code that has no rule there.
template <typename Code>
struct Tracing : Code {
  RuleFinder* finder;  // It may be null.
};

template <typename Code>
concept HasFinder = requires(Code code) { code.finder; };

template <typename Memory, typename Code>
class WalkersProbe final : public FrameProbe {
 public:
  WalkersProbe(Memory& memory, const Code& code, const StackCursor& stack, const Registers& frame,
               bool is_interrupted)
      : FrameProbe(frame, is_interrupted), memory_(memory), code_(code), stack_(stack) {}

  std::optional<Address> ReadStack(Address address) override {
    TrialMemory memory = memory_;
    return stack_.MemoryFor(memory, registers.sp(), is_interrupted).Read(address);
  }

  bool ReadKnownRule(Address address, LooseRule& out) override {
    return code_.ReadRule(address, out);
  }

  Trial Try(const UnwindRule& rule) override {
    TrialMemory memory = memory_;
    Registers caller = registers;
    const StepResult step =
        StepUnpacked(rule, {}, stack_.MemoryFor(memory, registers.sp(), is_interrupted), caller);
    if (step.outcome != StepResult::Outcome::kCaller)
      return {memory.ran_out() ? Trial::Outcome::kCopyEnded : Trial::Outcome::kFailed};
    const bool may_be_empty =
        is_interrupted || rule.return_address.kind == Location::Kind::kRegisterValue;
    const bool leads_up = caller.sp() >= registers.sp() + (may_be_empty ? 0 : 1) &&
                          caller.sp() <= stack_.bounds().end();
    return {leads_up || stack_.resumer_bounds().Contains(caller.sp()) ? Trial::Outcome::kCaller
                                                                      : Trial::Outcome::kFailed,
            caller.pc()};
  }

 private:
  // A copy remembers how far it was read, and a trial that leads nowhere must not count for that.
  using TrialMemory = std::conditional_t<std::is_same_v<Memory, CopiedMemory>, Memory, Memory&>;

  Memory& memory_;
  const Code& code_;
  const StackCursor& stack_;
};

}  // namespace vmp::internal
