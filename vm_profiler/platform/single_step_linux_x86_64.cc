#include <execinfo.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>

#include "vm_profiler/platform/signals.h"
#include "vm_profiler/platform/single_step.h"

// With the trap flag set, the CPU raises SIGTRAP after each instruction. The flag takes effect one
// instruction after popf sets it, and still does for the popf that clears it.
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

std::atomic<SingleStepper::Listener*> active_listener{nullptr};
std::atomic<pthread_t> stepped_pthread{};

void HandleTrap(int, siginfo_t* info, void* ucontext) {
  if (info->si_code != TRAP_TRACE) return;
  const int hosts_errno = errno;
  SingleStepper::Listener* listener = active_listener;
  if (listener == nullptr || stepped_pthread != pthread_self() ||
      !listener->OnStep(ContextFromSignal(ucontext))) {
    static_cast<ucontext_t*>(ucontext)->uc_mcontext.gregs[REG_EFL] &= ~kTrapFlag;
  }
  errno = hosts_errno;
}

}  // namespace

Result<std::unique_ptr<SingleStepper>> SingleStepper::Create(Listener& listener) {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  if (sigismember(&blocked, SIGTRAP) == 1) {
    return Error{ErrorCode::kWrongState, "this thread blocks SIGTRAP, so it cannot be stepped"};
  }
  // The stepped code's own stack may be too small for the verifier.
  if (Status provided = ProvideSignalStack(); !provided.ok()) return provided.error();
  if (Listener* none = nullptr; !active_listener.compare_exchange_strong(none, &listener)) {
    return Error{ErrorCode::kWrongState, "another function is being verified"};
  }
  stepped_pthread = pthread_self();

  struct sigaction action{};
  action.sa_sigaction = HandleTrap;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  sigfillset(&action.sa_mask);
  sigdelset(&action.sa_mask, SIGSEGV);
  std::unique_ptr<SingleStepper> stepper(new SingleStepper);
  sigaction(SIGTRAP, &action, &stepper->previous_action_);
  return stepper;
}

SingleStepper::~SingleStepper() {
  sigaction(SIGTRAP, &previous_action_, nullptr);
  active_listener = nullptr;
}

std::string_view SingleStepper::WhySystemCallIsUnsafe(const Registers& registers) {
  const auto value = [&registers](Register reg) { return registers.Get(reg).value_or(Address()); };
  switch (value(Register::kRax).value()) {
    case SYS_clone:
    case SYS_clone3:
    case SYS_fork:
    case SYS_vfork:
    case SYS_execve:
    case SYS_execveat:
      return "the function starts a thread or a program";
    case SYS_rt_sigprocmask: {
      std::array<uint8_t, 1> first_signals{};
      if (value(Register::kRdi).value() != SIG_UNBLOCK &&
          TryCopyMemory(value(Register::kRsi), first_signals) &&
          (first_signals[0] & 1 << (SIGTRAP - 1)) != 0) {
        return "the function blocks SIGTRAP";
      }
      return {};
    }
    default:
      return {};
  }
}

bool TryCopyMemory(Address from, std::span<uint8_t> to) {
  const iovec local{to.data(), to.size()};
  const iovec remote{from.As<void>(), to.size()};
  return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == static_cast<ssize_t>(to.size());
}

[[gnu::noinline]] std::vector<Address> ReturnAddressesFromRuntime() {
  std::array<void*, 64> found{};
  const auto count = static_cast<size_t>(backtrace(found.data(), found.size()));
  std::vector<Address> addresses;
  // The first is in this function, and the second in the calling one.
  for (size_t i = 2; i < count; ++i) addresses.push_back(Address::Of(found[i]));
  return addresses;
}

}  // namespace vmp::internal
