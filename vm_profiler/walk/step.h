// Everything here is async-signal-safe, and is defined for each kind of memory in memory.h.
#pragma once

#include <optional>

#include "codemap/internal/table_data.h"
#include "vm_profiler/context.h"
#include "vm_profiler/walk/stack_memory.h"

namespace vmp::internal {

struct StepResult {
  enum class Outcome : uint8_t { kCaller, kInterruptedCaller, kOutermost, kFailed };

  bool had_rule() const { return provenance != Provenance::kNone; }

  Outcome outcome = Outcome::kFailed;
  Provenance provenance = Provenance::kNone;
  bool has_slots = false;
  std::optional<Address> bytecode;  // From the rule's interpreter slots, if they could be read.
};

// These two are the halves of Step.
template <typename Memory>
StepResult::Outcome StepCommon(PackedRule rule, const StackMemory<Memory>& memory,
                               Registers& registers);
template <typename Memory>
StepResult StepUnpacked(const UnwindRule& rule, const Expressions& expressions,
                        const StackMemory<Memory>& memory, Registers& registers);

// Applies one rule, which turns a frame's registers into its caller's. If the outcome is neither
// kind of caller, `registers` means nothing afterwards, unless there was no rule to apply. A rare
// rule must be bound.
template <typename Memory>
StepResult Step(PackedRule rule, const StackMemory<Memory>& memory, Registers& registers) {
  if (rule.is_common()) return {StepCommon(rule, memory, registers), rule.provenance()};
  if (!rule.exists()) return {};
  return StepUnpacked(rule.bound().rule, {rule.bound().table}, memory, registers);
}

// Leaves code that has no rule, on the assumption that it keeps a frame pointer.
template <typename Memory>
bool StepByFramePointer(const StackMemory<Memory>& memory, Registers& registers);

// With a link register, compilers put the frame record at the bottom of a frame, so
// StepByFramePointer gives too low a stack pointer. This corrects it from the caller's own frame
// record and the caller's rule.
void CorrectGuessedStackPointer(const UnwindRule& callers_rule, Registers& registers);

}  // namespace vmp::internal
