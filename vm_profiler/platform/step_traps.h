// How one CPU is made to raise SIGTRAP after each instruction. Its file also defines IsStepping and
// the two switches in single_step.h. All but PrepareStepTraps is async-signal-safe.
#pragma once

#include <csignal>

#include "codemap/result.h"
#include "vm_profiler/context.h"

namespace vmp::internal {

// Is told of an instruction before it runs, and returns whether to go on stepping.
using StepCallback = bool (*)(const Context&);

Status PrepareStepTraps();
// From a handler. `on_step` has already been told of the instruction that was interrupted.
void TrapAfterNextInstruction(void* ucontext, StepCallback on_step);
// From SIGTRAP's handler. Returns false, and does nothing, if the trap is the program's own.
bool TakeStepTrap(const siginfo_t& info, void* ucontext, StepCallback on_step);

struct SystemCall {
  uintptr_t number, first, second;
  bool forks = false;  // It is one of the calls for that which only some CPUs have.
};
// The one that a thread is about to make.
SystemCall SystemCallAbout(const Registers& registers);

}  // namespace vmp::internal
