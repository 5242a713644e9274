#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "vm_profiler/interrupter.h"
#include "vm_profiler/platform/mapping.h"
#include "vm_profiler/platform/signals.h"
#include "vm_profiler/platform/threads.h"

namespace vmp {
namespace {

constexpr int kMaxSignal = 64;
// A thread's own faults. Blocking one turns it into a kill that bypasses the host's crash handler.
constexpr std::array kFaults = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};

constexpr uint64_t Bit(int signal) { return uint64_t{1} << (signal - 1); }

// The default is always in, so that a guard made before the first start holds.
constinit std::atomic<uint64_t> interrupt_signals{Bit(internal::kDefaultSignal)};

// The host's own SA_ONSTACK handlers will run here too. Untouched pages cost nothing.
constexpr size_t kSignalStackSize = size_t{256} << 10;
constinit thread_local std::span<uint8_t> signal_stack_with_guard;

void ReleaseSignalStack() {
  stack_t current{};
  sigaltstack(nullptr, &current);
  if (current.ss_sp == signal_stack_with_guard.last(kSignalStackSize).data()) {
    const stack_t none{.ss_flags = SS_DISABLE};
    if (sigaltstack(&none, nullptr) != 0) return;  // The thread is exiting from a handler.
  }
  const internal::Mapping unmapped(std::exchange(signal_stack_with_guard, {}));
}

// Returns those of `signals` that were not blocked before.
uint64_t ChangeMask(int how, uint64_t signals) {
  sigset_t set;
  sigset_t previous;
  sigemptyset(&set);
  for (int signal = 1; signal <= kMaxSignal; ++signal) {
    if ((signals & Bit(signal)) != 0) sigaddset(&set, signal);
  }
  pthread_sigmask(how, &set, &previous);
  for (int signal = 1; signal <= kMaxSignal; ++signal) {
    if (sigismember(&previous, signal) == 1) signals &= ~Bit(signal);
  }
  return signals;
}

}  // namespace

ScopedNoInterrupts::ScopedNoInterrupts() : blocked_signals_(internal::BlockInterrupts()) {}

ScopedNoInterrupts::~ScopedNoInterrupts() { internal::UnblockInterrupts(blocked_signals_); }

namespace internal {

uint64_t BlockInterrupts() { return ChangeMask(SIG_BLOCK, interrupt_signals); }

void UnblockInterrupts(uint64_t signals) {
  const int guarded_calls_errno = errno;
  ChangeMask(SIG_UNBLOCK, signals);
  errno = guarded_calls_errno;
}

Status InstallInterruptHandler(int signal, SignalHandler handler) {
  const std::string name = "signal " + std::to_string(signal);
  struct sigaction previous{};
  if (signal < 1 || signal > kMaxSignal || signal == SIGKILL || signal == SIGSTOP ||
      std::ranges::count(kFaults, signal) > 0 || sigaction(signal, nullptr, &previous) != 0) {
    return InvalidArgument(name + " cannot be used for sampling");
  }
  if (previous.sa_sigaction == handler) return {};
  if (previous.sa_handler != SIG_DFL && previous.sa_handler != SIG_IGN) {
    return Error{ErrorCode::kWrongState,
                 name + " already has a handler in this program; choose another signal"};
  }

  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  sigfillset(&action.sa_mask);
  for (const int fault : kFaults) sigdelset(&action.sa_mask, fault);
  if (sigaction(signal, &action, nullptr) != 0) return SystemError("cannot handle " + name);
  interrupt_signals |= Bit(signal);
  return {};
}

Status ProvideSignalStack() {
  stack_t current{};
  sigaltstack(nullptr, &current);
  if ((current.ss_flags & SS_DISABLE) == 0) return {};

  const auto guard_size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (signal_stack_with_guard.empty()) {
    static ThreadExitHook exit_hook(ReleaseSignalStack);
    Result<Mapping> memory = Mapping::Anonymous(guard_size + kSignalStackSize);
    if (!memory.ok()) return memory.error();
    if (Status watched = exit_hook.SetForThisThread(); !watched.ok()) return watched;
    signal_stack_with_guard = memory->Release();
    mprotect(signal_stack_with_guard.data(), guard_size, PROT_NONE);
  }
  const stack_t stack{.ss_sp = &signal_stack_with_guard[guard_size], .ss_size = kSignalStackSize};
  if (sigaltstack(&stack, nullptr) != 0) return SystemError("cannot set a signal stack");
  return {};
}

}  // namespace internal
}  // namespace vmp
