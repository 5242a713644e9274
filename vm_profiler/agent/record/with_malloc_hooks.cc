#include "vm_profiler/agent/record/native_heap.h"
#include "vm_profiler/alloc/active_sampler.h"
#include "vm_profiler/alloc/relayed_sampler.h"

namespace vmp::cli::agent {

Status SampleNativeHeap(const internal::AgentLink& link) {
  if (!internal::AreAllocationsRelayed()) {
    if (Status hooked = internal::active_sampler::CheckMallocIsHooked(); !hooked.ok())
      return hooked;
  }
  internal::RelayAllocations(link, Profile::Heap::kNative);
  return {};
}

}  // namespace vmp::cli::agent
