#pragma once

#include <csignal>
#include <cstdint>

#include "codemap/result.h"

namespace vmp::internal {

using SignalHandler = void (*)(int signal, siginfo_t* info, void* ucontext);

inline constexpr int kDefaultSignal = SIGPROF;

// Installs `handler` for good, unless the signal is unsuitable or has another handler.
Status InstallInterruptHandler(int signal, SignalHandler handler);

// Gives the calling thread an alternate signal stack, if it has none, until it exits.
Status ProvideSignalStack();

}  // namespace vmp::internal
