#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <algorithm>

#include "vm_profiler/outside/system/user_registers.h"

namespace vmp::internal {
namespace {

std::optional<user_regs_struct> Read(ThreadId thread) {
  user_regs_struct saved{};
  iovec room{&saved, sizeof saved};
  if (ptrace(PTRACE_GETREGSET, Raw(thread), NT_PRSTATUS, &room) != 0 ||
      room.iov_len != sizeof saved)
    return std::nullopt;
  return saved;
}

// `values` is in the order of Register.
Registers ToRegisters(uint64_t pc, const std::array<uint64_t, cpu::kRegisterCount>& values) {
  Registers registers;
  registers.set_pc(Address(pc));
  for (size_t i = 0; i < values.size(); ++i)
    registers.Set(static_cast<Register>(i), Address(values[i]));
  return registers;
}

}  // namespace

// rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp and rip; then r8 to r15.
uint64_t PerfRegisterMask() { return 0xff01ff; }

Registers FromPerfRegisters(std::span<const uint64_t> w) {
  return ToRegisters(w[8], {w[0], w[3], w[2], w[1], w[4], w[5], w[6], w[7], w[9], w[10], w[11],
                            w[12], w[13], w[14], w[15], w[16]});
}

std::optional<StoppedRegisters> ReadStoppedRegisters(ThreadId thread) {
  const std::optional<user_regs_struct> saved = Read(thread);
  if (!saved) return std::nullopt;
  const user_regs_struct& r = *saved;
  return StoppedRegisters{
      ToRegisters(r.rip, {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10,
                          r.r11, r.r12, r.r13, r.r14, r.r15}),
      Address(r.fs_base), static_cast<int64_t>(r.orig_rax) >= 0};
}

void RestartInterruptedCall(ThreadId thread) {
  // signal(7) lists these. Those that read or write fail only on a socket that has a timeout.
  constexpr int64_t kEpollPwait2 = 441;
  constexpr auto kFailedByAStop = std::to_array<int64_t>(
      {SYS_epoll_wait, SYS_epoll_pwait,  kEpollPwait2,       SYS_rt_sigtimedwait, SYS_semop,
       SYS_semtimedop, SYS_io_getevents, SYS_io_uring_enter, SYS_accept,          SYS_accept4,
       SYS_connect,    SYS_recvfrom,     SYS_recvmsg,        SYS_recvmmsg,        SYS_sendto,
       SYS_sendmsg,    SYS_sendmmsg,     SYS_read,           SYS_readv,           SYS_write,
       SYS_writev});
  constexpr int64_t kRestartUnlessHandled = -514;  // The kernel's ERESTARTNOHAND.
  const std::optional<user_regs_struct> saved = Read(thread);
  constexpr auto kInterrupted = static_cast<uint64_t>(-EINTR);
  if (saved && saved->rax == kInterrupted &&
      std::ranges::count(kFailedByAStop, static_cast<int64_t>(saved->orig_rax)) > 0)
    ptrace(PTRACE_POKEUSER, Raw(thread), offsetof(user_regs_struct, rax), kRestartUnlessHandled);
}

}  // namespace vmp::internal
