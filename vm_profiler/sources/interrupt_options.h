#pragma once

#include "vm_profiler/interrupter.h"

namespace vmp::internal {

// Checks what is wrong on any system.
Status CheckInterruptOptions(const InterruptOptions& options);

}  // namespace vmp::internal
