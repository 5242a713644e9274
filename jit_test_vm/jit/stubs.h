#pragma once

#include "jit_test_vm/jit/code_space.h"
#include "jit_test_vm/runtime/state.h"

namespace jit_test_vm {

// The generated code that belongs to no script function. It never moves.
struct Stubs {
  // From C++ to generated code at `target`.
  Value (*entry)(State& state, Function& callee, const Value* arguments, size_t count,
                 vmp::Address target) = nullptr;
  // From generated code to the callee's NativeEntry.
  vmp::Address exit;
  // The same, but it also makes a tail call that the interpreter hands back.
  vmp::Address bridge;
  // Calls the callee with as many arguments as it has parameters, and gets the result here.
  vmp::Address adaptor;
  vmp::Address adaptor_return;
  // Jump here with the links loaded, to make the call in State::pending.
  vmp::Address pending_tail_call;

  // The bytes just below a saved stack pointer that hold its stack's general registers.
  static constexpr int32_t kSavedBySwitch = (1 + vmp::cpu::kCalleeSaved.size()) * vmp::kWordSize;
  // Both save the stack pointer in `*save_sp`. This one runs `body` on the stack just below there.
  void (*start_coroutine)(vmp::Address* save_sp, void (*body)(Vm&) noexcept, Vm& vm) = nullptr;
  // This one returns from the call that saved `sp`.
  void (*switch_stacks)(vmp::Address* save_sp, vmp::Address sp) = nullptr;

  int64_t (*checksum)(const Value* integers, size_t count) = nullptr;
};

vmp::Result<Stubs> InstallStubs(CodeSpace& space);

}  // namespace jit_test_vm
