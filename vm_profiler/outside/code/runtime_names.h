#pragma once

#include "vm_profiler/link/runtimes.h"
#include "vm_profiler/target/target.h"

namespace vmp::internal {

// Returns null if none of the target's files is a runtime's.
const Runtime* RuntimeOf(const Target& target);

// Takes a function's name apart by a runtime's patterns, and returns its tier. A name that fits
// none is left as it is, with the tier kJit. A file that the listing gave is kept.
Tier ParseListedName(const Runtime& runtime, SourceFunction& function);

}  // namespace vmp::internal
