#pragma once

#include <csignal>
#include <cstdint>

#include "codemap/result.h"

namespace vmp::internal {

using SignalHandler = void (*)(int signal, siginfo_t* info, void* ucontext);

inline constexpr int kDefaultSignal = SIGPROF;

// Installs `handler` for good, unless the signal is unsuitable or has another handler.
Status InstallInterruptHandler(int signal, SignalHandler handler);

// The two halves of ScopedNoInterrupts. The first returns the signals that it blocked.
uint64_t BlockInterrupts();
void UnblockInterrupts(uint64_t signals);

// Gives the calling thread an alternate signal stack, if it has none, until it exits.
Status ProvideSignalStack();

}  // namespace vmp::internal
