#include "vm_profiler/os/malloc_trackers.h"

namespace vmp::internal {

Status CheckMallocCanBeHooked() {
  return Error{ErrorCode::kWrongState,
               "malloc cannot be watched on Windows, where only a VM's own heap can"};
}

}  // namespace vmp::internal
