// Connects the hooks, and a VM's reports, to the running profile's sampler. Calls to the first four
// must not overlap.
#pragma once

#include "vm_profiler/alloc/allocation_sampler.h"

namespace vmp::internal::switchboard {

// Says why not, if the hooks cannot watch malloc in this process.
Status CheckMallocIsHooked();

// Samples the chosen heaps afresh, and no other. The sampler stays the same until Disconnect.
void Connect(AllocationSampler& sampler, bool native, bool managed);
// Returns once no thread is using the sampler.
void Disconnect();
// For the child of a fork, where the sampler may be half changed and must not be destroyed.
void AbandonAfterFork();

// The halves of ReportAllocation, for a wrapper whose own frame is not to show. Any thread.
bool ObjectPasses(size_t size);
void SampleObject(const void* object, size_t size, std::string_view type, Address caller);

}  // namespace vmp::internal::switchboard
