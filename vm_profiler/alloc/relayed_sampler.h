// Allocation sampling for `vmp record`. Each sample goes to `vmp` with a copy of its stack. The
// agent does this for the native heap, and the library for a VM's own.
#pragma once

#include "vm_profiler/link/agent_link.h"

namespace vmp::internal {

// Samples one heap for the rest of the process's life. The child of a fork must call this again,
// which forgets the parent's blocks. It allocates nothing.
void RelayAllocations(const AgentLink& link, Profile::Heap heap);
bool AreAllocationsRelayed();

}  // namespace vmp::internal
