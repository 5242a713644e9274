// An interpreter in the manner of CPython's or Lua's. Its frames are a chain on the heap, a script
// call does not recurse in C++, and a coroutine has no machine stack. It publishes nothing for the
// profiler, which reads the chain as chain_description.cc says.
#pragma once

#include "jit_test_vm/runtime/state.h"

namespace jit_test_vm {

// Runs a call to its end. `callee` may be a host function.
Value InterpretInChain(Vm& vm, Function& callee, Arguments arguments);

}  // namespace jit_test_vm
