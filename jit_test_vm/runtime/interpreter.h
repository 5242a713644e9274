#pragma once

#include "jit_test_vm/runtime/state.h"

namespace jit_test_vm {

// Runs one activation. Missing arguments are zero, and extra ones are dropped. A tail call is
// handed back to the caller, as Value::TailCall.
//
// To carry on a deoptimized frame, pass all of its registers and the instruction to go on at.
Value Interpret(Vm& vm, Function& function, Arguments arguments,
                const Instruction* deoptimized_at = nullptr);

}  // namespace jit_test_vm
