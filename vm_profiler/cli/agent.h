// The part of `vmp record` that runs inside each profiled process.
#pragma once

namespace vmp::cli::agent {

// Not SIGPROF, which may be the program's own.
int Signal();

// Whether the agent is profiling this very process, rather than the parent of a vfork. And whether
// the calling thread is doing the agent's own work. Both are async-signal-safe.
bool IsRunning();
bool IsCalling();

// Does nothing unless a launcher is listening. A forked child starts again by itself.
void Start();

// Before a thread is created, and then on that thread, or else if creating it failed.
void ExpectThread();
void AdoptThisThread();
void ForgetExpectedThread();

// These have the agent's thread send the last samples, and wait up to two seconds for that, so they
// are async-signal-safe.
void Finish();
void PrepareForExec();
void RecoverFromFailedExec();

}  // namespace vmp::cli::agent
