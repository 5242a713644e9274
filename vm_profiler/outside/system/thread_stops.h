// Stops another process's thread for a moment, with ptrace. The thread is traced only from the
// request to the end of the stop. So its signals never pass through us otherwise, a debugger can
// still attach, and if we are killed the kernel lets it go. One and the same thread must do all of
// this.
#pragma once

#include "vm_profiler/outside/system/user_registers.h"

namespace vmp::internal {

// Returns zero or an error number. On success, waitid will report the thread's stop or its end.
// SIGCHLD must be blocked. EAGAIN means that it took that signal instead: see what waitid has to
// report, and try again.
int RequestStop(ThreadId thread);
// Finds out whether RequestStop would be allowed, and leaves the thread undisturbed.
int ProbeStop(ThreadId thread);

// Lets the thread go on when it is destroyed.
class ScopedStop {
 public:
  // `code` is the si_status from waitid.
  ScopedStop(ThreadId thread, int code) : thread_(thread), code_(code) {}
  ScopedStop(const ScopedStop&) = delete;
  ScopedStop& operator=(const ScopedStop&) = delete;
  ~ScopedStop();

 private:
  ThreadId thread_;
  int code_;
};

}  // namespace vmp::internal
