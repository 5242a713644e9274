#include <execinfo.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>

#include "vm_profiler/os/signals_linux.h"
#include "vm_profiler/verify/stepper/single_step.h"
#include "vm_profiler/verify/stepper/step_traps_linux.h"

namespace vmp::internal {
namespace {

std::atomic<SingleStepper::Listener*> active_listener{nullptr};
std::atomic<pthread_t> stepped_pthread{};
struct sigaction action_before_stepper{};  // Set by whoever set `active_listener`.

std::atomic<StepCallback> step_handler{nullptr};

// Handles a trap of the program's own by the action that it would have met without the stepper.
void PassOn(const struct sigaction& action, siginfo_t* info, void* ucontext) {
  if (action.sa_handler == SIG_DFL) {
    std::signal(SIGTRAP, SIG_DFL);
    raise(SIGTRAP);
  } else if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(SIGTRAP, info, ucontext);
  } else if (action.sa_handler != SIG_IGN) {
    action.sa_handler(SIGTRAP);
  }
}

bool CallListener(const Context& context) {
  SingleStepper::Listener* listener = active_listener;
  return listener != nullptr && stepped_pthread == pthread_self() && listener->OnStep(context);
}

void HandleTrap(int, siginfo_t* info, void* ucontext) {
  const int hosts_errno = errno;
  if (!TakeStepTrap(*info, ucontext, CallListener)) PassOn(action_before_stepper, info, ucontext);
  errno = hosts_errno;
}

void HandleAnyThreadsTrap(int, siginfo_t* info, void* ucontext) {
  const int hosts_errno = errno;
  if (!TakeStepTrap(*info, ucontext, step_handler)) PassOn({}, info, ucontext);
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
  if (Status prepared = PrepareStepTraps(); !prepared.ok()) return prepared;
  step_handler = on_step;
  HandleTrapsWith(HandleAnyThreadsTrap, nullptr);
  return {};
}

bool CanStep(const Context& interrupted) {
  return sigismember(&static_cast<ucontext_t*>(interrupted.ucontext)->uc_sigmask, SIGTRAP) == 0 &&
         TrapAction().sa_sigaction == HandleAnyThreadsTrap;
}

void StartStepping(const Context& interrupted) {
  TrapAfterNextInstruction(interrupted.ucontext, step_handler);
}

Result<std::unique_ptr<SingleStepper>> SingleStepper::Create(Listener& listener) {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  if (sigismember(&blocked, SIGTRAP) == 1) {
    return Error{ErrorCode::kWrongState, "this thread blocks SIGTRAP, so it cannot be stepped"};
  }
  // The stepped code's own stack may be too small for the verifier.
  if (Status provided = ProvideSignalStack(); !provided.ok()) return provided.error();
  if (Status prepared = PrepareStepTraps(); !prepared.ok()) return prepared.error();
  if (Listener* none = nullptr; !active_listener.compare_exchange_strong(none, &listener)) {
    return Error{ErrorCode::kWrongState, "another function is being verified"};
  }
  stepped_pthread = pthread_self();

  std::unique_ptr<SingleStepper> stepper(new SingleStepper);
  HandleTrapsWith(HandleTrap, &action_before_stepper);
  return stepper;
}

SingleStepper::~SingleStepper() {
  sigaction(SIGTRAP, &action_before_stepper, nullptr);
  active_listener = nullptr;
}

std::string_view SingleStepper::WhyStepIsUnsafe(const Registers& registers, bool is_system_call) {
  if (!is_system_call) return {};
  const SystemCall call = PendingSystemCall(registers);
  if (call.forks || call.number == SYS_clone || call.number == SYS_clone3 ||
      call.number == SYS_execve || call.number == SYS_execveat)
    return "the function starts a thread or a program";
  // SIGTRAP's bit is in the first byte of a signal set.
  std::array<uint8_t, 1> first_signals{};
  const auto action = static_cast<int>(call.first_argument);
  if (call.number == SYS_rt_sigprocmask && (action == SIG_BLOCK || action == SIG_SETMASK) &&
      TryCopyMemory(Address(call.second_argument), first_signals) &&
      (first_signals[0] & 1 << (SIGTRAP - 1)) != 0) {
    return "the function blocks SIGTRAP";
  }
  return {};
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
