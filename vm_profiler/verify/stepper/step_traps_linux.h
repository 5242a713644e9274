// Makes a CPU raise SIGTRAP after each instruction. x86-64 has a trap flag for that and AArch64
// runs copies of the instructions, so each has its own file, which also defines IsStepping and the
// start and stop functions of single_step.h. All but PrepareStepTraps is async-signal-safe.
#pragma once

#include <csignal>

#include "codemap/result.h"
#include "vm_profiler/context.h"

namespace vmp::internal {

// Called before each instruction runs. Returns whether to go on stepping.
using StepCallback = bool (*)(const Context&);

Status PrepareStepTraps();
// Starts stepping the thread that a signal handler has interrupted. The caller has already reported
// the interrupted instruction to `on_step`.
void TrapAfterNextInstruction(void* ucontext, StepCallback on_step);
// Call this from SIGTRAP's handler. Returns false, and does nothing, if the trap is the program's
// own.
bool TakeStepTrap(const siginfo_t& info, void* ucontext, StepCallback on_step);

struct SystemCall {
  uintptr_t number, first_argument, second_argument;
  // It is fork or vfork, which only some CPUs have system calls for.
  bool forks = false;
};
// The system call that a thread is about to make.
SystemCall PendingSystemCall(const Registers& registers);

}  // namespace vmp::internal
