#include <sys/syscall.h>
#include <ucontext.h>

#include "vm_profiler/verify/stepper/single_step.h"
#include "vm_profiler/verify/stepper/step_traps_linux.h"

// With the trap flag set, the CPU raises SIGTRAP after each instruction. The first trap comes after
// the instruction that follows the popf which sets the flag. The last comes after the popf which
// clears it.
asm(R"(
  .pushsection .text
  .globl vmp_internal_start_stepping, vmp_internal_stop_stepping
  .hidden vmp_internal_start_stepping, vmp_internal_stop_stepping

  .type vmp_internal_start_stepping, @function
vmp_internal_start_stepping:
  .cfi_startproc
  pushfq
  .cfi_adjust_cfa_offset 8
  orl $0x100, (%rsp)
  popfq
  .cfi_adjust_cfa_offset -8
  ret
  .cfi_endproc
  .size vmp_internal_start_stepping, . - vmp_internal_start_stepping

  .type vmp_internal_stop_stepping, @function
vmp_internal_stop_stepping:
  .cfi_startproc
  pushfq
  .cfi_adjust_cfa_offset 8
  btrl $8, (%rsp)
  setc %al
  popfq
  .cfi_adjust_cfa_offset -8
  ret
  .cfi_endproc
  .size vmp_internal_stop_stepping, . - vmp_internal_stop_stepping
  .popsection
)");

namespace vmp::internal {
namespace {

constexpr greg_t kTrapFlag = 0x100;

greg_t& FlagsOf(void* ucontext) {
  return static_cast<ucontext_t*>(ucontext)->uc_mcontext.gregs[REG_EFL];
}

}  // namespace

Status PrepareStepTraps() { return {}; }

bool IsStepping(const Context& interrupted) {
  return (FlagsOf(interrupted.ucontext) & kTrapFlag) != 0;
}

void TrapAfterNextInstruction(void* ucontext, StepCallback /*on_step*/) {
  FlagsOf(ucontext) |= kTrapFlag;
}

bool TakeStepTrap(const siginfo_t& info, void* ucontext, StepCallback on_step) {
  if (info.si_code != TRAP_TRACE) return false;
  if (!on_step(ContextFromSignal(ucontext))) FlagsOf(ucontext) &= ~kTrapFlag;
  return true;
}

SystemCall PendingSystemCall(const Registers& registers) {
  const auto value = [&registers](Register reg) {
    return registers.Get(reg).value_or(Address()).value();
  };
  const uintptr_t number = value(Register::kRax);
  return {number, value(Register::kRdi), value(Register::kRsi),
          number == SYS_fork || number == SYS_vfork};
}

}  // namespace vmp::internal
