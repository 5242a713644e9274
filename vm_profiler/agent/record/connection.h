// This process's end of the channel to `vmp`. Except where noted, everything here is
// async-signal-safe and touches no thread-local.
#pragma once

#include "vm_profiler/channel/channel.h"
#include "vm_profiler/context.h"

namespace vmp::cli::agent {

using internal::EventKind;
using internal::EventPart;

// Neither of these is for a signal handler. Both fail in another PID namespace than `vmp`'s, where
// the process has an id that `vmp` does not know. ReconnectAfterFork returns the parent's id.
bool Connect();
std::optional<internal::ProcessId> ReconnectAfterFork();

// It is false once the recording has ended, and in a child that was made without the C library.
bool IsConnected();
// The same, but it is false too in the child of a vfork, which shares its parent's memory.
bool IsConnectedProcess();
bool IsRecording();          // Connected, and not paused.
const Settings& settings();  // Only after a connection has been made.

// A thread's registers, and where to find the rest of it.
struct StackToSend {
  const Context& context;
  const ThreadStacks& stacks;
  Address thread_pointer;
  std::span<const char> packed_labels;
  Address caller;
  bool is_wanted = true;  // If not, only the labels are sent.
};

// Sends an event, and waits for room if need be. `stack` may be null.
void Send(ThreadId thread, EventKind kind, std::span<const EventPart> parts = {},
          const StackToSend* stack = nullptr);
// Returns how many bytes of stack it sent, or nothing if there was no room.
std::optional<size_t> TrySendSample(ThreadId thread, const internal::SampleEvent& sample,
                                    const StackToSend& stack);

// Has `vmp` read the events soon.
void WakeVmp();
// Has `vmp` read the events, and waits up to two seconds for it to do so.
void WaitForVmp();
// Call this before any of the process's code is unmapped. If `vmp` depends on reading the mappings
// to walk the stacks that it has been sent, this waits for it to do so.
void LetVmpCatchUp();

}  // namespace vmp::cli::agent
