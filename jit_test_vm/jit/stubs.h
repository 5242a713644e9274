#pragma once

#include "jit_test_vm/jit/code_space.h"
#include "jit_test_vm/runtime/state.h"

namespace jit_test_vm {

// The generated code that belongs to no script function. It never moves.
struct Stubs {
  // Calls the generated code at `target` from C++.
  Value (*entry)(State& state, Function& callee, const Value* arguments, size_t count,
                 vmp::Address target) = nullptr;
  // Calls the callee's NativeEntry from generated code.
  vmp::Address exit;
  // Like `exit`, but it also makes a tail call that the interpreter hands back.
  vmp::Address bridge;
  // The arguments adaptor calls the callee with exactly as many arguments as it has parameters.
  // That call returns to `adaptor_return`.
  vmp::Address adaptor;
  vmp::Address adaptor_return;
  // Makes the pending tail call that State describes. Jump here with the links loaded.
  vmp::Address pending_tail_call;

  // A suspended stack keeps its general registers in this many bytes just below its saved stack
  // pointer.
  static constexpr int32_t kSavedBySwitch = (1 + vmp::cpu::kCalleeSaved.size()) * vmp::kWordSize;
  // Saves the stack pointer in `*save_sp`, and runs `body` on the stack that lies just below
  // `save_sp`.
  void (*start_coroutine)(vmp::Address* save_sp, void (*body)(Vm&) noexcept, Vm& vm) = nullptr;
  // Saves the stack pointer in `*save_sp`, and returns from the call that saved `sp`.
  void (*switch_stacks)(vmp::Address* save_sp, vmp::Address sp) = nullptr;

  int64_t (*checksum)(const Value* integers, size_t count) = nullptr;
};

vmp::Result<Stubs> InstallStubs(CodeSpace& space);

}  // namespace jit_test_vm
