#include <capstone/capstone.h>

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

std::string Disassemble(std::span<const uint8_t> code, CodeOffset offset) {
  if (InstructionSize(code) == 0) return "(not an instruction)";
  // An instruction that is newer than Capstone is shown as its encoding.
  std::string text = ".inst " + ToHex(Raw(aarch64::WordAt(code.data())));
  csh capstone = 0;
  if (cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &capstone) != CS_ERR_OK) return text;
  if (cs_insn* decoded = nullptr;
      cs_disasm(capstone, code.data(), kInstructionSize, Raw(offset), 1, &decoded) == 1) {
    text = decoded->mnemonic;
    if (decoded->op_str[0] != '\0') text.append(" ").append(decoded->op_str);
    cs_free(decoded, 1);
  }
  cs_close(&capstone);
  return text;
}

}  // namespace vmp::internal
