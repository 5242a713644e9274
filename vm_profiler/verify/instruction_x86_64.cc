#include <Zydis/Zydis.h>

#include "vm_profiler/verify/instruction_cpu.h"

namespace vmp::internal {

const size_t kLongestInstruction = ZYDIS_MAX_INSTRUCTION_LENGTH;

// With the trap flag, each instruction runs in its own place, just as it would without.
StepHazard StepperHazardOf(const machine::Instruction& /*in*/, AddressRange /*written_memory*/) {
  return StepHazard::kNone;
}

}  // namespace vmp::internal
