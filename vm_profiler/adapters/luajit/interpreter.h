#pragma once

#include "codemap/result.h"
#include "codemap/unwind_rule.h"

namespace vmp::luajit_adapter {

// Replaces the interpreter's one rule, which is wrong in its entries, exits and subroutines.
// `inside` is a return address in it. Returns the rule with which it enters a trace.
Result<UnwindRule> RegisterInterpreter(Address inside);

}  // namespace vmp::luajit_adapter
