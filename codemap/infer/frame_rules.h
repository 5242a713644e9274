// Between symbolic frames and unwind rules.
#pragma once

#include <optional>

#include "codemap/infer/flow_graph.h"
#include "codemap/infer/symbolic_frame.h"

namespace vmp::infer {

// None if the return address was lost. If `cfa` is unknown or was lost, the rule leaves the
// caller's stack pointer undefined.
std::optional<UnwindRule> RuleFor(const SymbolicFrame& frame, Value cfa);

// Whether a rule finds the return address and the caller's registers, wherever it puts the CFA.
bool Holds(const UnwindRule& rule, const SymbolicFrame& frame);

// The rules that lead up to a block's return or tail call, last instruction first. They hold even
// if the frame is on another stack than it began on.
std::vector<UnwindRule> RulesBeforeExit(const Block& block);

}  // namespace vmp::infer
