#pragma once

#include "codemap/code_map.h"

namespace vmp::luajit_adapter {

struct Interpreter {
  AddressRange code;
  UnwindRule root_trace_entry;  // The rule at the first instruction of a root trace.
};

// Registers rules that override the unwind data of LuaJIT's interpreter. That data has one rule for
// the whole interpreter, which is wrong in its entries, exits and subroutines. `inside` is any
// return address in the interpreter.
Result<Interpreter> RegisterInterpreter(Address inside);

}  // namespace vmp::luajit_adapter
