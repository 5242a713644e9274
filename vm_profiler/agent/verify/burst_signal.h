#pragma once

namespace vmp::cli::agent {

// The signal of the timer that begins each burst. It is not SIGPROF, which the program may use.
int Signal();

// Whether the program is to be kept from changing the signal's action. Async-signal-safe.
bool IsProtected(int signal);

}  // namespace vmp::cli::agent
