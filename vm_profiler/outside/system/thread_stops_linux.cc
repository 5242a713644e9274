#include <sys/ptrace.h>
#include <unistd.h>

#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <thread>

#include "vm_profiler/outside/system/thread_stops.h"

namespace vmp::internal {
namespace {

int Seize(ThreadId thread) { return ptrace(PTRACE_SEIZE, Raw(thread), 0, 0) == 0 ? 0 : errno; }

sigjmp_buf abandon_request;

void ChangeChildSignal(int how) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, SIGCHLD);
  pthread_sigmask(how, &only, nullptr);
}

}  // namespace

// Seizing waits for an exec that is under way, and the exec waits for us to reap any thread that we
// had seized before. SIGCHLD breaks that deadlock. The kernel would restart the call after a
// handler, so the handler jumps out.
// NOLINTBEGIN(modernize-avoid-setjmp-longjmp)
int RequestStop(ThreadId thread) {
  [[maybe_unused]] static const auto kInstalled =
      signal(SIGCHLD, [](int) { siglongjmp(abandon_request, 1); });
  volatile int failure = EAGAIN;
  if (sigsetjmp(abandon_request, /*savemask=*/0) == 0) {
    ChangeChildSignal(SIG_UNBLOCK);
    failure = Seize(thread);
    ChangeChildSignal(SIG_BLOCK);
  }
  // The jump may have come just after a seize that succeeded.
  const bool is_seized = ptrace(PTRACE_INTERRUPT, Raw(thread), 0, 0) == 0;
  return is_seized ? 0 : failure;
}
// NOLINTEND(modernize-avoid-setjmp-longjmp)

// Letting go with ptrace takes a stop, but the kernel also lets go when the tracing thread ends.
int ProbeStop(ThreadId thread) {
  int failure = 0;
  pid_t prober = 0;
  std::jthread([&] {
    prober = gettid();
    failure = Seize(thread);
  }).join();
  // A thread can be joined a moment before the kernel has cleared up after it.
  while (tgkill(getpid(), prober, 0) == 0) std::this_thread::yield();
  return failure;
}

ScopedStop::~ScopedStop() {
  // The thread may have stopped for a signal of its own, before it saw our request.
  const bool is_for_signal = code_ >> 8 != PTRACE_EVENT_STOP;
  const bool is_for_job_control = !is_for_signal && (code_ & 0xff) != SIGTRAP;
  if (!is_for_job_control) RestartInterruptedCall(thread_);
  ptrace(PTRACE_DETACH, Raw(thread_), 0, is_for_signal ? code_ : 0);
}

}  // namespace vmp::internal
