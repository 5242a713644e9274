// Wraps the C library functions through which a program could notice the sample signal, or disable
// it by accident. They change nothing in a process that takes no samples.
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include <cerrno>
#include <cstdarg>

#include "vm_profiler/agent/next.h"
#include "vm_profiler/agent/record/signal_masks.h"
#include "vm_profiler/agent/record/signal_sampler.h"
#include "vm_profiler/agent/record/signal_stack.h"

namespace {

using vmp::cli::kSampleSignal;
using vmp::cli::Next;
namespace agent = vmp::cli::agent;
namespace sampler = agent::signal_sampler;

using MaskFunction = int(int, const sigset_t*, sigset_t*);
using SignalFunction = sighandler_t(int, sighandler_t);
constinit Next<int(int, const struct sigaction*, struct sigaction*)> next_sigaction("sigaction");
constinit Next<SignalFunction> next_signal("signal");
constinit Next<SignalFunction> next_sysv_signal("__sysv_signal");
constinit Next<MaskFunction> next_sigprocmask("sigprocmask");
constinit Next<MaskFunction> next_pthread_sigmask("pthread_sigmask");
constinit Next<int(const sigset_t*, int*)> next_sigwait("sigwait");
constinit Next<int(const sigset_t*, siginfo_t*)> next_sigwaitinfo("sigwaitinfo");
constinit Next<int(const sigset_t*, siginfo_t*, const timespec*)> next_sigtimedwait("sigtimedwait");
constinit Next<int(int, const sigset_t*, int)> next_signalfd("signalfd");
constinit Next<int(const stack_t*, stack_t*)> next_sigaltstack("sigaltstack");
constinit Next<int(int, ...)> next_prctl("prctl");

// The program may call these functions from a signal handler, where dlsym is not safe.
[[gnu::constructor]] void LookUp() {
  next_sigaction.get(), next_signal.get(), next_sysv_signal.get(), next_sigprocmask.get(),
      next_pthread_sigmask.get(), next_sigwait.get(), next_sigwaitinfo.get(),
      next_sigtimedwait.get(), next_signalfd.get(), next_sigaltstack.get(), next_prctl.get();
}

bool IsOurs(int signal) { return signal == kSampleSignal && sampler::HoldsSignal(); }

sighandler_t ChangeHandler(Next<SignalFunction>& next, int signal, sighandler_t handler) {
  if (!IsOurs(signal)) return next.get()(signal, handler);
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags =
      &next == &next_signal ? SA_RESTART : static_cast<int>(SA_RESETHAND | SA_NODEFER);
  sampler::ChangeProgramsAction(&action, &action);
  return action.sa_handler;
}

// Returns `set` itself, or `room` if the signal has to be left out.
const sigset_t* WithoutSignalIfFilled(const sigset_t* set, sigset_t& room) {
  if (set == nullptr || !sampler::IsActive() || !agent::IsFilled(*set)) return set;
  room = *set;
  sigdelset(&room, kSampleSignal);
  return &room;
}

int ChangeMask(Next<MaskFunction>& next, int how, const sigset_t* set, sigset_t* previous) {
  sigset_t room;
  const int result =
      next.get()(how, how == SIG_UNBLOCK ? set : WithoutSignalIfFilled(set, room), previous);
  if (result == 0 && previous != nullptr && sampler::IsInstalled() && agent::IsFilled(*previous))
    sigaddset(previous, kSampleSignal);
  return result;
}

// A program that waits for the signal itself would be handed our samples.
const sigset_t* SetToWaitFor(const sigset_t* set, sigset_t& room) {
  const sigset_t* awaited = WithoutSignalIfFilled(set, room);
  if (awaited != nullptr && sampler::IsActive() && sigismember(awaited, kSampleSignal) == 1)
    sampler::Withdraw("it waits for SIGURG");
  return awaited;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, *-reserved-identifier)
extern "C" {

int sigaction(int signal, const struct sigaction* action, struct sigaction* previous) noexcept {
  if (!IsOurs(signal)) return next_sigaction.get()(signal, action, previous);
  sampler::ChangeProgramsAction(action, previous);
  return 0;
}

sighandler_t signal(int number, sighandler_t handler) noexcept {
  return ChangeHandler(next_signal, number, handler);
}

// In strict ISO C mode, glibc's headers redirect `signal` to this function.
sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept {
  return ChangeHandler(next_sysv_signal, number, handler);
}

int sigprocmask(int how, const sigset_t* set, sigset_t* previous) noexcept {
  return ChangeMask(next_sigprocmask, how, set, previous);
}

int pthread_sigmask(int how, const sigset_t* set, sigset_t* previous) noexcept {
  return ChangeMask(next_pthread_sigmask, how, set, previous);
}

int sigwait(const sigset_t* set, int* number) {
  sigset_t room;
  return next_sigwait.get()(SetToWaitFor(set, room), number);
}

int sigwaitinfo(const sigset_t* set, siginfo_t* info) {
  sigset_t room;
  return next_sigwaitinfo.get()(SetToWaitFor(set, room), info);
}

int sigtimedwait(const sigset_t* set, siginfo_t* info, const timespec* timeout) {
  sigset_t room;
  return next_sigtimedwait.get()(SetToWaitFor(set, room), info, timeout);
}

int signalfd(int descriptor, const sigset_t* set, int flags) noexcept {
  sigset_t room;
  return next_signalfd.get()(descriptor, SetToWaitFor(set, room), flags);
}

int sigaltstack(const stack_t* stack, stack_t* previous) noexcept {
  if (!sampler::IsInstalled()) return next_sigaltstack.get()(stack, previous);
  const int result = agent::ChangeSignalStack(stack, previous);
  if (result == 0) return 0;
  errno = -result;
  return -1;
}

// A program gives up new privileges just before it installs a seccomp filter. The filter may kill
// it for a call that the handler makes, or for a new thread's timer.
int prctl(int option, ...) noexcept {
  va_list rest;
  va_start(rest, option);
  std::array<uintptr_t, 4> arguments{};
  for (uintptr_t& argument : arguments) argument = va_arg(rest, uintptr_t);
  va_end(rest);
  if (option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP)
    sampler::Withdraw("it has entered a sandbox");
  return next_prctl.get()(option, arguments[0], arguments[1], arguments[2], arguments[3]);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name, *-reserved-identifier)
