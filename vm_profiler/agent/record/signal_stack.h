// A signal kills a thread whose stack has no room for it. So a thread that takes samples gets an
// alternate signal stack of ours, for as long as the program gives it none that is large enough.
// The program is told only of its own. These are for the calling thread, and are async-signal-safe.
#pragma once

#include <csignal>

namespace vmp::cli::agent {

// Returns false if there is no memory for it.
bool ProvideSignalStack();
void ReleaseSignalStack();

// Stands in for sigaltstack. Returns zero, or minus an error number.
int ChangeSignalStack(const stack_t* wanted, stack_t* previous);

}  // namespace vmp::cli::agent
