#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "vm_profiler/outside/system/user_registers.h"

namespace vmp::internal {

// x0 to x30, sp and pc. ptrace gives the same, followed by the flags.
uint64_t PerfRegisterMask() { return (uint64_t{1} << (cpu::kRegisterCount + 1)) - 1; }

Registers FromPerfRegisters(std::span<const uint64_t> words) {
  Registers registers;
  registers.set_pc(Address(words[cpu::kRegisterCount]));
  for (size_t i = 0; i < cpu::kRegisterCount; ++i)
    registers.Set(static_cast<Register>(i), Address(words[i]));
  return registers;
}

// By the time that a thread stops, this kernel has forgotten whether it was in a system call.
std::optional<StoppedRegisters> ReadStoppedRegisters(ThreadId thread) {
  std::array<uint64_t, cpu::kRegisterCount + 2> words{};
  iovec room{words.data(), sizeof words};
  if (ptrace(PTRACE_GETREGSET, Raw(thread), NT_PRSTATUS, &room) != 0 ||
      room.iov_len != sizeof words)
    return std::nullopt;
  uint64_t thread_pointer = 0;
  room = {&thread_pointer, sizeof thread_pointer};
  ptrace(PTRACE_GETREGSET, Raw(thread), NT_ARM_TLS, &room);
  return StoppedRegisters{FromPerfRegisters(words), Address(thread_pointer)};
}

// The call's result has overwritten its first argument, so it cannot be made again.
void RestartInterruptedCall(ThreadId /*thread*/) {}

}  // namespace vmp::internal
