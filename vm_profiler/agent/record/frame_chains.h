// The frame chains that the agent reads with each stack. None of this is for a signal handler.
#pragma once

#include "vm_profiler/chain/program.h"
#include "vm_profiler/link/events.h"

namespace vmp::cli::agent {

void AdoptChain(const internal::ChainProgram& program);
// Adopts the chain of an interpreter that has no copy of the library, if the program is one.
void AdoptChainOfKnownInterpreter();
// Tells `vmp` again, as in the child of a fork. It allocates nothing.
void AnnounceChains();

// A copy from perf has no chains, so where there are any, a thread takes all of its own samples.
internal::SignalRole RoleForNewThread();

}  // namespace vmp::cli::agent
