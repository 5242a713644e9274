// The system says no more than EACCES or EPERM. These work out which setting is the cause, and
// return that with what to do about it.
#pragma once

#include <string>

#include "vm_profiler/os/threads.h"

namespace vmp::internal {

// `error` is the errno of a failed perf_event_open, or of a failed ptrace, on `process`.
std::string ExplainPerfRefusal(int error, ProcessId process);
std::string ExplainPtraceRefusal(int error, ProcessId process);

}  // namespace vmp::internal
