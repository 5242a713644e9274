#pragma once

#include <optional>

#include "codemap/internal/table_data.h"
#include "vm_profiler/context.h"
#include "vm_profiler/walk/stack_memory.h"

namespace vmp::internal {

struct StepResult {
  enum class Outcome : uint8_t { kCaller, kInterruptedCaller, kOutermost, kFailed };

  Outcome outcome = Outcome::kFailed;
  bool has_slots = false;
  std::optional<Address> bytecode;  // From the rule's interpreter slots, if they could be read.
};

// Applies one rule: turns a frame's registers into its caller's. After any outcome but the two
// callers, `registers` means nothing. A rare rule must be bound. Async-signal-safe.
StepResult Step(PackedRule rule, const StackMemory& memory, Registers& registers);

// The same for code with no rule, on the assumption that it keeps a frame pointer.
bool StepByFramePointer(const StackMemory& memory, Registers& registers);

// After that step. With a link register, compilers put the frame record at the bottom of a frame,
// so the step gave too low a stack pointer. The caller's own record, and its rule, give the right
// one.
void MendStackPointer(PackedRule callers_rule, Registers& registers);

}  // namespace vmp::internal
