// Connects the malloc hooks, and a VM's reports, to the running profile's sampler. Calls to
// CheckMallocIsHooked, Connect, Disconnect and AbandonAfterFork must not overlap.
#pragma once

#include "vm_profiler/alloc/block_sampler.h"

namespace vmp::internal::active_sampler {

// Fails, with the reason, if the hooks cannot watch malloc in this process.
Status CheckMallocIsHooked();

// Starts sampling the chosen heaps, and stops sampling any other. Each thread draws a new
// countdown. Every call until Disconnect must pass the same sampler.
void Connect(BlockSampler& sampler, bool native, bool managed);
// Stops all sampling, and returns once no thread is using the sampler.
void Disconnect();
// Stops all sampling in the child of a fork. Another thread may have been changing the sampler at
// the fork, so the caller must leak it rather than destroy it.
void AbandonAfterFork();

// Adds a warning if some library's allocations and frees pass the hooks by. Any thread may call it.
void WarnOfUnseenAllocations(Profile& profile);

// The two halves of ReportAllocation, for a wrapper that keeps its own frame out of the stack by
// passing `caller`. Call SampleObject if ObjectPasses returns false. Any thread may call them.
bool ObjectPasses(size_t size);
void SampleObject(const void* object, size_t size, std::string_view type, Address caller);

}  // namespace vmp::internal::active_sampler
