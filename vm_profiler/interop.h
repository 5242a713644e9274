// The standard interfaces between JITs and tools. Any thread may call these, but no signal handler.
#pragma once

#include "codemap/result.h"

namespace vmp {

// Lists the generated code in the process's code map, and all that is added or moved later, in
// /tmp/perf-PID.map for `perf`. The child of a fork must start its own.
Status StartPerfMap();
// The file stays.
void StopPerfMap();

// Like __register_frame and __deregister_frame, which `vmp record` passes on to these. `eh_frame`
// is a section that ends in a zero length. Its code must be written already, since each function's
// rules are checked against it. Code with no other name shows as "(generated code)".
Status RegisterEhFrame(const void* eh_frame);
void DeregisterEhFrame(const void* eh_frame);

}  // namespace vmp
