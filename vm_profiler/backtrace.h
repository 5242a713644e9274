// The calling thread's stack as text, with its interpreted, generated and native frames. Neither
// function needs a running profile, or any call before it. docs/backtraces.md shows the format.
#pragma once

#include <string>

namespace vmp {

// Returns a line for each frame, from the caller outwards. The first call reads the symbols and
// lines of the libraries on the stack, and keeps them. No signal handler may call it.
std::string Backtrace();

// Writes the same to a file descriptor, for a crash handler. Native frames have a name and an
// address, but no line. Give it the handler's third argument as `ucontext`, to begin at the
// instruction that crashed. With null it begins at its caller. On Windows, give it an
// exception's ContextRecord, and a descriptor of the C runtime.
//
// Async-signal-safe, and keeps errno. It does not use malloc, and it moves to a stack of its own,
// so it needs under 2 KiB of the caller's.
void WriteBacktrace(int descriptor, const void* ucontext = nullptr);

}  // namespace vmp
