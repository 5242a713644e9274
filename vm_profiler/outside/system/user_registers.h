// The forms in which Linux hands over another thread's registers. Each CPU's file defines these.
#pragma once

#include <span>

#include "vm_profiler/context.h"
#include "vm_profiler/interrupter.h"

namespace vmp::internal {

// The registers that a perf sample is asked for, and the meaning of the words that it then has.
uint64_t PerfRegisterMask();
Registers FromPerfRegisters(std::span<const uint64_t> words);

struct StoppedRegisters {
  Registers registers;
  Address thread_pointer;
  bool is_leaving_system_call = false;
};

// For a thread that is stopped under ptrace. It gives nothing for a 32-bit program.
std::optional<StoppedRegisters> ReadStoppedRegisters(ThreadId thread);

// The kernel restarts most calls that a stop has interrupted, but fails a few with EINTR. This has
// it restart those as well, unless a signal handler runs first.
void RestartInterruptedCall(ThreadId thread);

}  // namespace vmp::internal
