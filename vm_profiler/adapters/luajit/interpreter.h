#pragma once

#include "codemap/result.h"
#include "codemap/unwind_rule.h"

namespace vmp::luajit_adapter {

// Registers rules that override the unwind data of LuaJIT's interpreter. That data has one rule for
// the whole interpreter, which is wrong in its entries, exits and subroutines. `inside` is any
// return address in the interpreter. Returns the rule that holds when it enters a trace.
Result<UnwindRule> RegisterInterpreter(Address inside);

}  // namespace vmp::luajit_adapter
