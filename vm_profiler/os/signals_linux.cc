#include "vm_profiler/os/signals_linux.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "vm_profiler/interrupter.h"
#include "vm_profiler/os/mapping.h"
#include "vm_profiler/os/threads.h"

namespace vmp {
namespace {

constexpr int kMaxSignal = 64;
// The signals that report a thread's own faults. The handler must not block them: a fault whose
// signal is blocked kills the process without running the host's crash handler.
constexpr std::array kFaults = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};

constexpr uint64_t Bit(int signal) { return uint64_t{1} << (signal - 1); }

// The signals that ScopedNoInterrupts blocks. The default signal is always included, so that a
// guard which was created before the first profile started still works.
constinit std::atomic<uint64_t> interrupt_signals{Bit(internal::kDefaultSignal)};

// The stack is far larger than our handler needs, because the host's own SA_ONSTACK handlers will
// run on it too. Untouched pages take no memory.
constexpr size_t kSignalStackSize = size_t{256} << 10;
constinit thread_local std::span<uint8_t> signal_stack_with_guard;

void ReleaseSignalStack(void* /*hook*/) {
  stack_t current{};
  sigaltstack(nullptr, &current);
  if (current.ss_sp == signal_stack_with_guard.last(kSignalStackSize).data()) {
    const stack_t none{.ss_flags = SS_DISABLE};
    // This fails if the thread is exiting from a handler, on this very stack. Leak the stack then.
    if (sigaltstack(&none, nullptr) != 0) return;
  }
  const internal::Mapping unmapped(std::exchange(signal_stack_with_guard, {}));
}

// Blocks or unblocks `signals`, and returns those of them that were not blocked before.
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

// The kernel's figure allows for AMX state, which only a thread that uses it has. So a stack of the
// traditional SIGSTKSZ counts as enough, whatever the CPU.
size_t SmallestUsableSignalStack(size_t for_handler) {
  constexpr size_t kOldKernelsFrame = 3584;
  constexpr size_t kTraditionalSize = 8192;
  const size_t frame = getauxval(AT_MINSIGSTKSZ);
  return std::min((frame != 0 ? frame : kOldKernelsFrame) + for_handler, kTraditionalSize);
}

AddressRange ThisThreadSignalStack() {
  stack_t current{};
  sigaltstack(nullptr, &current);
  return RangeOf(current);
}

Status ProvideSignalStack() {
  if (const size_t size = ThisThreadSignalStack().size; size != 0) {
    constexpr size_t kForHandler = 2048;
    const size_t needed = SmallestUsableSignalStack(kForHandler);
    if (size >= needed) return {};
    return Error{ErrorCode::kWrongState, "the thread's alternate signal stack has only " +
                                             std::to_string(size) + " bytes, and sampling needs " +
                                             std::to_string(needed)};
  }

  const auto guard_size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (signal_stack_with_guard.empty()) {
    static ThreadExitHook exit_hook(ReleaseSignalStack);
    Result<Mapping> memory = Mapping::Anonymous(guard_size + kSignalStackSize);
    if (!memory.ok()) return memory.error();
    if (Status watched = exit_hook.SetForThisThread(&exit_hook); !watched.ok()) return watched;
    signal_stack_with_guard = memory->Release();
    mprotect(signal_stack_with_guard.data(), guard_size, PROT_NONE);
  }
  const stack_t stack{.ss_sp = &signal_stack_with_guard[guard_size], .ss_size = kSignalStackSize};
  if (sigaltstack(&stack, nullptr) != 0) return SystemError("cannot set a signal stack");
  return {};
}

}  // namespace internal
}  // namespace vmp
