#include "codemap/machine/decoder_aarch64.h"
#include "vm_profiler/verify/instruction_cpu.h"

// NOLINTNEXTLINE(*-reserved-identifier): glibc has it from 2.35 on.
extern "C" [[gnu::weak]] const ptrdiff_t __rseq_offset;

namespace vmp::internal {
namespace {

using aarch64::kInstructionSize;

// A thread enters a restartable sequence by storing to `rseq_cs`, in the area that glibc has
// registered for it. This is the address of that field, or zero if glibc has no such area.
Address CurrentSequenceField() {
  return &__rseq_offset != nullptr ? Address::Of(__builtin_thread_pointer()) + __rseq_offset + 8
                                   : Address();
}

}  // namespace

const size_t kLongestInstruction = kInstructionSize;

StepHazard StepperHazardOf(const machine::Instruction& in, AddressRange written_memory) {
  if (in.op == machine::Instruction::Op::kTrap) return StepHazard::kTrap;
  const bool enters_sequence =
      written_memory.size > 0 && written_memory.start == CurrentSequenceField();
  return enters_sequence ? StepHazard::kRestartableSequence : StepHazard::kNone;
}

}  // namespace vmp::internal
