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
  kNone,       // For a profile of allocations and events alone. An interrupter refuses it.
};

// Such as "task clock".
std::string_view ToString(Clock clock);

inline constexpr uint32_t kMinHz = 1;
inline constexpr uint32_t kMaxHz = 10'000;

struct InterruptOptions {
  Clock clock = Clock::kCpu;
  uint32_t hz = 1000;
  int signal = 0;  // 0 for SIGPROF.
};

// One thread's callback.
class InterruptListener {
 public:
  enum class Unseen : uint8_t {
    kKernel,     // Spent in the kernel, where the task clock does not fire.
    kUnsampled,  // After the last interrupt, with the signal blocked, or with no timer.
  };

  virtual ~InterruptListener() = default;

  // Runs in a signal handler on the listener's thread, so it must be async-signal-safe. `weight` is
  // the time that the interrupt stands for.
  virtual void OnInterrupt(const Context& context, std::chrono::nanoseconds weight) = 0;

  // Time that no interrupt stands for. With the weights, it adds up to the thread's time to within
  // one interval. Runs in the handler, or on a thread that is switching this one off. It must be
  // async-signal-safe, and never overlaps another call to the listener.
  virtual void OnUnseenTime(Unseen /*reason*/, std::chrono::nanoseconds /*time*/) {}

  // The thread could get no timer. Runs on the thread that tried, and may not call the interrupter.
  virtual void OnFailure(const Error& /*error*/) {}
};

// Interrupts threads at a steady rate. Any thread may call any method, but no signal handler may.
// Once a method that switches a thread off returns, its listener is not running and will not run.
//
// The handler stays installed for good, since a signal may still be pending. Start refuses a signal
// that has another handler. The child of a fork finds every interrupter stopped.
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
  // Threads are on when they register.
  Status SetEnabled(ThreadId thread, bool enabled);

  // Returns the clock in use, which is never Clock::kCpu.
  Result<Clock> Start(const InterruptOptions& options);
  void Stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Keeps every interrupter's signal away from the calling thread, for a blocking call that cannot
// take EINTR. The time in between is charged to the function that holds the guard. Guards nest.
class ScopedNoInterrupts {
 public:
  ScopedNoInterrupts();
  ScopedNoInterrupts(const ScopedNoInterrupts&) = delete;
  ScopedNoInterrupts& operator=(const ScopedNoInterrupts&) = delete;
  ~ScopedNoInterrupts();

 private:
  uint64_t blocked_signals_;
};

// Repeats `call` while it returns -1 with errno EINTR. Repeats run under the guard, so a call that
// starts its timeout afresh still ends.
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
