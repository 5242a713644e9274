#pragma once

#include <csignal>
#include <memory>

#include "codemap/result.h"
#include "vm_profiler/os/thread_clocks_linux.h"

namespace vmp::internal {

// Sends one thread a signal periodically, until it is destroyed.
class InterruptSource {
 public:
  struct Schedule {
    OsThread thread;
    int signal;
    nanoseconds first_period;
    nanoseconds period;
  };

  virtual ~InterruptSource() = default;

  // Starts the timer. No signal is sent before this call.
  virtual void Start() = 0;
  // Returns whether this kind of source sent the signal. The thread's handler must call it for
  // every signal, since a source may need to rearm itself.
  virtual bool Acknowledge(const siginfo_t& info) = 0;
  // For the child of a fork, which may then only leak the source. It closes any descriptor that the
  // child has inherited, since that would keep the parent's event alive.
  virtual void Disown() {}
};

// Any thread may create a source for any other thread.
Result<std::unique_ptr<InterruptSource>> MakeTimer(Clock clock, const InterruptSource::Schedule&);
Result<std::unique_ptr<InterruptSource>> MakeTaskClock(const InterruptSource::Schedule&);

}  // namespace vmp::internal
