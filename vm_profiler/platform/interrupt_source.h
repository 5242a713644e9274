#pragma once

#include <csignal>
#include <memory>

#include "codemap/result.h"
#include "vm_profiler/platform/threads.h"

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

  // Nothing is sent before this call.
  virtual void Start() = 0;
  // Whether this kind of source sent the signal. Call it for each one, in the thread's handler.
  virtual bool Acknowledge(const siginfo_t& info) = 0;
  // In the child of a fork, where the kernel's side does not exist: destruction must not touch it.
  virtual void Disown() = 0;
};

// Any thread may make a source for any other.
Result<std::unique_ptr<InterruptSource>> MakeTimer(Clock clock, const InterruptSource::Schedule&);
Result<std::unique_ptr<InterruptSource>> MakeTaskClock(const InterruptSource::Schedule&);

}  // namespace vmp::internal
