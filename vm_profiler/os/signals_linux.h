#pragma once

#include <csignal>
#include <cstdint>

#include "codemap/address.h"
#include "codemap/result.h"
#include "vm_profiler/os/interrupts.h"

namespace vmp::internal {

using SignalHandler = void (*)(int signal, siginfo_t* info, void* ucontext);

inline constexpr int kDefaultSignal = SIGPROF;

// Installs `handler` permanently. Fails if the signal is unsuitable for sampling, or already has
// another handler.
Status InstallInterruptHandler(int signal, SignalHandler handler);

// Returns an empty range for an alternate signal stack that is switched off. Async-signal-safe.
inline AddressRange RangeOf(const stack_t& signal_stack) {
  if ((signal_stack.ss_flags & SS_DISABLE) != 0) return {};
  return {Address::Of(signal_stack.ss_sp), signal_stack.ss_size};
}
// A signal kills the process if the thread's alternate stack has no room for the kernel's frame.
// This is the least size that has room for that and for a handler that takes `for_handler`.
size_t SmallestUsableSignalStack(size_t for_handler);

// Gives the calling thread an alternate signal stack, if it has none, until it exits. Fails if it
// has one that is too small.
Status ProvideSignalStack();

}  // namespace vmp::internal
