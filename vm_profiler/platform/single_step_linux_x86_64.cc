#include <execinfo.h>
#include <sys/syscall.h>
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

greg_t& FlagsOf(const Context& context) {
  return static_cast<ucontext_t*>(context.ucontext)->uc_mcontext.gregs[REG_EFL];
}

std::atomic<bool (*)(const Context&)> step_handler{nullptr};

void HandleAnyThreadsTrap(int signal, siginfo_t* info, void* ucontext) {
  const int hosts_errno = errno;
  if (info->si_code != TRAP_TRACE) {
    // It ends the program, as it would have.
    std::signal(signal, SIG_DFL);
    raise(signal);
  } else if (const Context context = ContextFromSignal(ucontext); !step_handler.load()(context)) {
    FlagsOf(context) &= ~kTrapFlag;
  }
  errno = hosts_errno;
}

void HandleTrapsWith(void (*handler)(int, siginfo_t*, void*), struct sigaction* previous) {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  sigfillset(&action.sa_mask);
  sigdelset(&action.sa_mask, SIGSEGV);
  sigaction(SIGTRAP, &action, previous);
}

struct sigaction TrapAction() {
  struct sigaction action{};
  sigaction(SIGTRAP, nullptr, &action);
  return action;
}

}  // namespace

Status InstallStepHandler(bool (*on_step)(const Context&)) {
  const struct sigaction current = TrapAction();
  if (current.sa_handler != SIG_DFL && current.sa_sigaction != HandleAnyThreadsTrap)
    return Error{ErrorCode::kWrongState, "the program uses SIGTRAP, so it cannot be stepped"};
  step_handler = on_step;
  HandleTrapsWith(HandleAnyThreadsTrap, nullptr);
  return {};
}

bool CanStep(const Context& interrupted) {
  return sigismember(&static_cast<ucontext_t*>(interrupted.ucontext)->uc_sigmask, SIGTRAP) == 0 &&
         TrapAction().sa_sigaction == HandleAnyThreadsTrap;
}

bool IsStepping(const Context& interrupted) { return (FlagsOf(interrupted) & kTrapFlag) != 0; }

void StartStepping(const Context& interrupted) { FlagsOf(interrupted) |= kTrapFlag; }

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

  std::unique_ptr<SingleStepper> stepper(new SingleStepper);
  HandleTrapsWith(HandleTrap, &stepper->previous_action_);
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

[[gnu::noinline]] std::vector<Address> ReturnAddressesFromRuntime() {
  std::array<void*, 64> found{};
  const auto count = static_cast<size_t>(backtrace(found.data(), found.size()));
  std::vector<Address> addresses;
  // The first is in this function, and the second in the calling one.
  for (size_t i = 2; i < count; ++i) addresses.push_back(Address::Of(found[i]));
  return addresses;
}

}  // namespace vmp::internal
