#pragma once

#include "jit_test_vm/runtime/heap_frame.h"
#include "jit_test_vm/runtime/pages.h"

namespace jit_test_vm {

// A function that runs on a stack of its own, or in the chain interpreter on frames of its own.
struct Coroutine {
  enum class Phase : uint8_t { kNew, kRunning, kSuspended, kFinished };

  Coroutine(Function& body, uint32_t number) : body(body), number(number) {}

  // The top of the stack holds the resumer's stack pointer, where the unwind rule finds it.
  vmp::Address* resumers_sp() const { return (stack.bounds.end() - 16).As<vmp::Address>(); }

  Function& body;
  uint32_t number;
  Phase phase = Phase::kNew;
  int nesting = 0;  // How many stacks are in its chain of resumers.
  Value message;    // Carries a value across each switch.
  Pages memory;
  vmp::Stack stack;
  vmp::Address suspended_sp;

  // For the chain interpreter.
  HeapFrame base{.base_of = this};
  HeapFrame* suspended_frame = nullptr;
  Coroutine* resumer = nullptr;
  const HeapFrame* entry = nullptr;  // Of the interpreter's loop that resumed it.
};

// Returns the coroutine that a call of `resume` names. If that cannot be resumed, this raises an
// error and returns null.
Coroutine* CoroutineToResume(HostCall& call);

namespace builtin {

Value NewCoroutine(HostCall& call);
Value Resume(HostCall& call);
Value Yield(HostCall& call);
Value Finished(HostCall& call);

}  // namespace builtin
}  // namespace jit_test_vm
