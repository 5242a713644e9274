#pragma once

#include <array>
#include <atomic>
#include <chrono>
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

// What the system knows one of its objects by, such as a handle, a key or a clock's id.
enum class SystemHandle : uintptr_t {};

// The CPU clock of any thread of this process. It is good until that thread exits.
class ThreadClock {
 public:
  static const nanoseconds kTick;  // The most that it moves by at once. Zero if it is exact.

  explicit ThreadClock(ThreadId thread);
  ThreadClock(const ThreadClock&) = delete;
  ThreadClock& operator=(const ThreadClock&) = delete;
  ~ThreadClock();

  // Async-signal-safe, and works from any thread.
  nanoseconds Read() const;

 private:
  SystemHandle clock_;
};

// Whether this process has such a thread.
bool IsThreadAlive(ThreadId thread);

// Tells apart threads that the system gave the same id. Async-signal-safe.
uint64_t ThisThreadSerial();
// The name ends in NUL. Asking for it takes no lock and allocates nothing, on a system that has
// signals and malloc hooks.
using SystemThreadName = std::array<char, 16>;
SystemThreadName ThisThreadName();
std::string ThisProgramName();
ProcessId ThisProcessId();

// Keeps a pointer for each thread. As a thread exits with one that is not null, it is cleared, and
// `on_exit` is called with it on that thread. Never destroyed.
class ThreadExitHook {
 public:
  explicit ThreadExitHook(void (*on_exit)(void* value));
  Status SetForThisThread(void* value);
  void* value_of_this_thread() const;

 private:
  std::optional<SystemHandle> key_;
};

// A thread of the profiler's own, which takes none of the host's signals and is never sampled.
class HelperThread {
 public:
  Status Start(const char* name, std::function<void()> body);
  void Join();
  // Lets the thread end by itself if it has not ended by then.
  void JoinOrDetach(nanoseconds patience);

  SystemHandle handle() const { return thread_; }

 private:
  SystemHandle thread_{};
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
  alignas(void*) std::array<std::byte, 32> system_object_{};  // Room for a semaphore or a handle.
};

}  // namespace vmp::internal
