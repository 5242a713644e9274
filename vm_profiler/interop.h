// Support for the standard interfaces between JITs and tools. Any thread may call these functions,
// but no signal handler may.
#pragma once

#include "codemap/result.h"

namespace vmp {

// Each of these switches hands the generated code in the process's code map to other tools: what is
// there already, and each later change before the call that makes it returns. docs/other_tools.md
// has the details. Starting or stopping twice does nothing. If a region cannot be handed over, a
// line on standard error says so, once for each start. Windows has only the first switch.

// Lets C++ exceptions and backtrace() pass through generated frames. Stop it only while no thread
// is unwinding through one.
Status StartExceptionUnwinding();
void StopExceptionUnwinding();

// Gives GDB and LLDB the names, lines and callers of generated frames, in a live process and in a
// core file.
Status StartGdbJit();
void StopGdbJit();

// Writes jit-PID.dump for `perf inject --jit` and samply, in the directory that JITDUMPDIR names,
// or else the current one. It copies each region's code, so write that before you add or move the
// region. The child of a fork must start its own dump.
Status StartJitdump();
void StopJitdump();

// Writes /tmp/perf-PID.map, which gives `perf` names alone. The child of a fork must start its own.
// Neither this file nor a jitdump is deleted at a stop, since `perf` reads them later.
Status StartPerfMap();
void StopPerfMap();

// These tell the profiler of code that has only DWARF unwind data. They take the arguments of
// __register_frame and __deregister_frame, but tell the system's unwinder nothing.
//
// `eh_frame` points to a section that ends in a record of zero length. The machine code must
// already be in place, since each function's rules are checked against it. Code that has no name
// from another source shows as "(generated code)".
Status RegisterEhFrame(const void* eh_frame);
void DeregisterEhFrame(const void* eh_frame);

}  // namespace vmp
