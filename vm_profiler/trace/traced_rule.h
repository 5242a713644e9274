// Reads an unwind rule off a path that has got as far as leaving its frame. Everything here is
// async-signal-safe.
#pragma once

#include "vm_profiler/trace/traced_frame.h"

namespace vmp::internal {

struct TracedRule {
  UnwindRule rule;
  // Otherwise the frame's size depends on its data, and the rule holds for this sample alone.
  bool holds_for_any_sample = true;
  Address last_instruction;  // Of the path.
};

// `caller` has the registers that the caller will see. `sample` has those where the path began.
std::optional<TracedRule> RuleAtReturn(const Registers& sample, const TracedFrame& caller,
                                       const TracedValue& return_address);

// For a path that has reached code whose rule is known. Turns `frame` into the caller's, and
// returns the return address. Returns none, and changes nothing, if the rule needs more than loads.
std::optional<TracedValue> ApplyKnownRule(const UnwindRule& rule, TracedFrame& frame);

}  // namespace vmp::internal
