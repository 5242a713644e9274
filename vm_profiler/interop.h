// Support for the standard interfaces between JITs and tools. Any thread may call these functions,
// but no signal handler may.
#pragma once

#include "codemap/result.h"

namespace vmp {

// Writes the generated code in the process's code map to /tmp/perf-PID.map for `perf`, and keeps
// the file up to date as code is added or moved. The child of a fork must start its own perf map.
Status StartPerfMap();
// Stops updating the perf map. The file is not deleted, since `perf report` reads it later.
void StopPerfMap();

// These work like __register_frame and __deregister_frame, whose calls `vmp record` forwards here.
// `eh_frame` points to a section that ends in a record of zero length. The machine code must
// already be in place, since each function's rules are checked against it. Code that has no name
// from another source shows as "(generated code)".
Status RegisterEhFrame(const void* eh_frame);
void DeregisterEhFrame(const void* eh_frame);

}  // namespace vmp
