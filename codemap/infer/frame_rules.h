// What inference adds to machine::SymbolicFrame. Unlike an assembler, it is not told where the CFA
// is, and has to make do when the CFA is lost.
#pragma once

#include <optional>
#include <vector>

#include "codemap/infer/flow_graph.h"
#include "codemap/machine/symbolic_frame.h"

namespace vmp::infer {

using machine::SymbolicFrame;
using machine::Value;

// Where the CFA is depends on how many arguments the function pops, which shows only at its
// returns. So inference measures a frame from the stack pointer at the function's entry.
inline constexpr Value kSpAtEntry = Value::FromOrigin(0);

// Where `rule` puts the CFA, measured from kSpAtEntry.
Value CfaOf(const UnwindRule& rule);

// A block is executed many times, and its frame settles only if it gets the same anchors each time.
// So an anchor is numbered by the offset of the instruction or the join at which it arises.
inline Value AnchorAt(const Instruction& instruction) {
  return Value::Anchor(2 * instruction.offset);
}
inline Value AnchorAtStartOf(const Block& block) { return Value::Anchor(2 * block.offset() + 1); }

// Like machine::RuleFor, but if `cfa` is unknown or has been lost, it falls back on a rule that
// leaves the caller's stack pointer undefined. None if the return address has been lost.
std::optional<UnwindRule> BestRuleFor(const SymbolicFrame& frame, Value cfa);

// Whether `rule` finds the return address and the caller's registers in `frame`. Where it puts the
// CFA is not checked.
bool RuleHolds(const UnwindRule& rule, const SymbolicFrame& frame);

// The rules for the instructions that lead up to a block's return or tail call, last one first.
// They are worked out backwards from that exit, so they hold even if the function has switched
// stacks.
std::vector<UnwindRule> RulesBeforeExit(const Block& block);

}  // namespace vmp::infer
