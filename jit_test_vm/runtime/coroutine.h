#pragma once

#include "jit_test_vm/runtime/pages.h"
#include "jit_test_vm/runtime/state.h"

namespace jit_test_vm {

// A function that runs on a stack of its own.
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
};

namespace builtin {

Value NewCoroutine(HostCall& call);
Value Resume(HostCall& call);
Value Yield(HostCall& call);
Value Finished(HostCall& call);

}  // namespace builtin
}  // namespace jit_test_vm
