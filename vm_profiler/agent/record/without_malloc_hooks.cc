#include "vm_profiler/agent/record/native_heap.h"

namespace vmp::cli::agent {

Status SampleNativeHeap(const internal::AgentLink& /*link*/) {
  return Error{ErrorCode::kWrongState,
               "native allocations cannot be sampled: another agent of vmp's was loaded first"};
}

}  // namespace vmp::cli::agent
