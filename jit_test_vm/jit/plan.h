#pragma once

#include <vector>

#include "codemap/region.h"
#include "jit_test_vm/runtime/state.h"

namespace jit_test_vm {

// A function's bytecode as the JIT will compile it, with small callees copied in.
struct Plan {
  struct Step {
    Instruction instruction;  // With its registers renumbered, and jumps leading to steps.
    vmp::InlinedCallIndex inlined_call;
    size_t origin;  // The instruction's number in its own function.
    // Set at a kCheckCallee whose call was inlined. Any other callee makes the code deoptimize.
    Function* expected_callee = nullptr;
  };

  std::vector<Step> steps;
  std::vector<size_t> step_of_instruction;  // For the function's own instructions.
  std::vector<vmp::InlinedCall> inlined_calls;
  size_t register_count = 0;
};

Plan MakePlan(Vm& vm, const Function& function, bool inline_calls);

}  // namespace jit_test_vm
