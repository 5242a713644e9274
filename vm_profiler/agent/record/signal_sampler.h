// The agent's source of time samples. The handler only copies the stack into the channel, and `vmp`
// walks it. Signals come from a timer of the thread's own, or from a perf event that `vmp` holds.
#pragma once

#include <csignal>

#include "vm_profiler/agent/record/this_thread.h"
#include "vm_profiler/link/events.h"

namespace vmp::cli::agent::signal_sampler {

// Installs the handler. Call it once. Until then, the agent leaves the program's signals alone.
void Install();

// These three are async-signal-safe.
bool IsInstalled();  // The handler was installed, even if it has been withdrawn since.
bool HoldsSignal();  // The handler is still in place.
bool IsActive();     // No withdrawal has begun, and the recording has not ended.

// Deletes every thread's timer and gives the signal back. `vmp` finds other means, or says why
// there are none.
void Withdraw(std::string_view why);

// These are for the calling thread. Calling SampleThisThread again changes the role.
void SampleThisThread(AgentThread& thread, internal::SignalRole role);
// Tells `vmp` of the time that no sample stands for. Async-signal-safe.
void SettleThisThread();
// Tells `vmp` the role again. Async-signal-safe.
void AnnounceThisThread();
void RestartAfterFork(AgentThread& thread);

// Stands in for sigaction on the sample signal. The handler passes on the signals that are not
// ours. Async-signal-safe.
void ChangeProgramsAction(const struct sigaction* wanted, struct sigaction* previous);

}  // namespace vmp::cli::agent::signal_sampler
