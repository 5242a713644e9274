#pragma once

#include <span>

#include "jit_test_vm/runtime/state.h"

namespace jit_test_vm {

// One activation in the chain interpreter. Its registers follow it in memory.
//
// Two kinds of frame have no function and no registers. An entry frame lies on the machine stack,
// and returns to C++. A coroutine's base frame lies in the coroutine, and returns to its resumer.
struct HeapFrame {
  Value* registers() { return reinterpret_cast<Value*>(this + 1); }

  HeapFrame* caller = nullptr;
  Function* function = nullptr;
  const Instruction* next = nullptr;
  Coroutine* base_of = nullptr;
};

}  // namespace jit_test_vm
