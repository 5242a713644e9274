#pragma once

#include <optional>

#include "jit_test_vm/jit/code_space.h"

namespace jit_test_vm {

struct CompileJob {
  Function& function;
  vmp::Tier tier;
  // For on-stack replacement, the instruction to start at. Such code takes one argument: the
  // address of the interpreter's registers.
  std::optional<size_t> loop_head;
  Code& code;  // Not yet installed.
};

vmp::Result<EmittedCode> CompileFunction(Vm& vm, const CompileJob& job);

}  // namespace jit_test_vm
