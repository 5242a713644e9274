#pragma once

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string_view>

#include "codemap/result.h"
#include "vm_profiler/context.h"

namespace vmp {

// The operating system's number for a thread.
enum class ThreadId : int64_t {};
ThreadId ThisThreadId();

// docs/sampling.md compares the clocks.
enum class Clock : uint8_t {
  kCpu,        // CPU time, from the task clock above 100 Hz if that is allowed, else the CPU timer.
  kCpuTimer,   // CPU time, kernel time included. Fires at most once per kernel tick.
  kTaskClock,  // CPU time at any rate, through perf events. Kernel time gets no stack.
  kWall,       // Elapsed time. Interrupts blocking calls such as poll and nanosleep.
  kNone,       // Takes no time samples, only allocations and events. ThreadInterrupter rejects it.
};

// Returns the clock's name, such as "task clock".
std::string_view ToString(Clock clock);

inline constexpr uint32_t kMinHz = 1;
inline constexpr uint32_t kMaxHz = 10'000;

struct InterruptOptions {
  Clock clock = Clock::kCpu;
  uint32_t hz = 1000;
  int signal = 0;  // 0 for SIGPROF. Windows has no use for it.
};

// Receives the interrupts of one thread. On Windows, what is said to run in a signal handler runs
// on the sampler's thread, while this one is suspended, and under the same rules.
class InterruptListener {
 public:
  enum class Unseen : uint8_t {
    kKernel,     // Spent in the kernel, where the task clock does not fire.
    kUnsampled,  // Spent after the last interrupt, with the signal blocked, or with no timer.
  };

  virtual ~InterruptListener() = default;

  // Runs in a signal handler on the listener's thread, so it must be async-signal-safe. `weight` is
  // the time that the interrupt stands for.
  virtual void OnInterrupt(const Context& context, std::chrono::nanoseconds weight) = 0;

  // Reports time that no interrupt stands for. This time and the weights add up to the thread's
  // time, to within one interval. It runs in the signal handler, or on a thread that is switching
  // this thread off. It must be async-signal-safe, and never overlaps another call to the listener.
  virtual void OnUnseenTime(Unseen /*reason*/, std::chrono::nanoseconds /*time*/) {}

  // Reports time that the interrupted code spent in the kernel, in a system call or a page fault
  // that has just returned. Only Clock::kCpu does this, and only while it uses the task clock. It
  // runs where OnInterrupt does.
  virtual void OnKernelTime(const Context& /*context*/, std::chrono::nanoseconds time) {
    OnUnseenTime(Unseen::kKernel, time);
  }

  // Reports that the thread could get no timer. It runs on whichever thread tried to create the
  // timer, and must not call the interrupter.
  virtual void OnFailure(const Error& /*error*/) {}
};

// Interrupts threads at a steady rate. Any thread may call any method, but no signal handler may.
// Once a method that switches a thread off returns, its listener is not running and will not run.
//
// The signal handler is never uninstalled, since a signal may still be pending. Start fails if the
// signal already has another handler. In the child of a fork, every interrupter is stopped.
class ThreadInterrupter {
 public:
  ThreadInterrupter();
  ThreadInterrupter(const ThreadInterrupter&) = delete;
  ThreadInterrupter& operator=(const ThreadInterrupter&) = delete;
  ~ThreadInterrupter();

  // The registration ends by itself when the thread exits. A thread that has no alternate signal
  // stack is given one.
  Status RegisterThisThread(InterruptListener& listener);
  void UnregisterThisThread();
  // Switches a registered thread's interrupts on or off. They are on when it registers.
  Status SetEnabled(ThreadId thread, bool enabled);

  // Returns the clock in use, which is never Clock::kCpu.
  Result<Clock> Start(const InterruptOptions& options);
  void Stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Blocks every interrupter's signal on the calling thread, for a blocking call that cannot handle
// EINTR. The time spent under the guard is charged to the function that holds it. Guards can nest.
class ScopedNoInterrupts {
 public:
  ScopedNoInterrupts();
  ScopedNoInterrupts(const ScopedNoInterrupts&) = delete;
  ScopedNoInterrupts& operator=(const ScopedNoInterrupts&) = delete;
  ~ScopedNoInterrupts();

 private:
  uint64_t blocked_signals_;
};

// Repeats `call` while it returns -1 with errno EINTR. The repeats run under ScopedNoInterrupts,
// since a call that restarts its timeout each time might otherwise never finish.
template <typename Call>
auto RetryIfInterrupted(Call&& call) {
  auto result = call();
  while (result == -1 && errno == EINTR) {
    const ScopedNoInterrupts guard;
    result = call();
  }
  return result;
}

}  // namespace vmp
