#pragma once

#include <pthread.h>
#include <semaphore.h>

#include <array>
#include <atomic>
#include <chrono>
#include <ctime>
#include <functional>
#include <optional>
#include <string>

#include "vm_profiler/interrupter.h"

namespace vmp::internal {

using std::chrono::nanoseconds;

// The operating system's number for a process.
enum class ProcessId : int64_t {};

// These three are async-signal-safe.
nanoseconds MonotonicTime();
nanoseconds ThisThreadCpuTime();
nanoseconds ThisProcessCpuTime();

// What timers need to know of a thread. Good until that thread exits.
struct OsThread {
  static OsThread This();
  // For any thread of this process.
  static OsThread Of(ThreadId id);
  bool IsAlive() const;
  // Async-signal-safe, and works from any thread.
  nanoseconds CpuTime() const;
  // How much of that time was spent in the kernel, as sampled by the kernel's tick. Also
  // async-signal-safe.
  nanoseconds KernelTime() const;

  ThreadId id{};
  clockid_t cpu_clock{};
};

// Tells apart threads that the system gave the same id. Async-signal-safe.
uint64_t ThisThreadSerial();
// The name ends in NUL. Asking for it takes no lock, and allocates nothing.
using SystemThreadName = std::array<char, 16>;
SystemThreadName ThisThreadName();
std::string ThisProgramName();
ProcessId ThisProcessId();

// Calls a function on each thread that asked for it, as that thread exits. Never destroyed.
class ThreadExitHook {
 public:
  explicit ThreadExitHook(void (*on_exit)());
  Status SetForThisThread();

 private:
  void (*on_exit_)();
  std::optional<pthread_key_t> key_;
};

// A thread of the profiler's own, which takes none of the host's signals and is never sampled.
class HelperThread {
 public:
  Status Start(const char* name, std::function<void()> body);
  void Join();
  // Lets the thread end by itself if it has not ended by then.
  void JoinOrDetach(nanoseconds patience);

 private:
  pthread_t thread_{};
};

// Wakes one waiting thread. Rings that come before it wakes count as one.
class Doorbell {
 public:
  Doorbell();
  Doorbell(const Doorbell&) = delete;
  Doorbell& operator=(const Doorbell&) = delete;
  ~Doorbell();

  // Async-signal-safe.
  void Ring();
  void Wait(nanoseconds timeout);

 private:
  std::atomic<bool> rung_{false};
  sem_t semaphore_{};
};

}  // namespace vmp::internal
