// What instruction.cc needs to know of the CPU, beyond what machine::Decode says. Each CPU's
// instruction_*.cc defines these.
#pragma once

#include "codemap/machine/instruction.h"
#include "vm_profiler/verify/instruction.h"

namespace vmp::internal {

extern const size_t kLongestInstruction;  // In bytes.

// The hazard that comes from the way in which this CPU is stepped, if any. Async-signal-safe.
StepHazard StepperHazardOf(const machine::Instruction& in, AddressRange written_memory);

}  // namespace vmp::internal
