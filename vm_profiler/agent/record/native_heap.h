#pragma once

#include "vm_profiler/link/agent_link.h"

namespace vmp::cli::agent {

// There are two builds of the agent, so that a program's malloc is hooked only for `--alloc`. Each
// defines this. Calling it again in the child of a fork allocates nothing.
Status SampleNativeHeap(const internal::AgentLink& link);

}  // namespace vmp::cli::agent
