#pragma once

#include <linux/futex.h>

#include <atomic>
#include <climits>

#include "vm_profiler/os/raw_syscall_linux.h"

namespace vmp::cli {

// A number that threads, or processes, can wait on. Async-signal-safe, and keeps errno.
class FutexWord {
 public:
  uint32_t Get() const { return value_; }
  void Set(uint32_t value) {
    value_ = value;
    WakeAll();
  }
  void Increment() {
    ++value_;
    WakeAll();
  }
  // Waits while the word equals `value`, for at most `timeout`. It may return early, so the caller
  // must check the word again.
  void WaitWhile(uint32_t value, std::chrono::nanoseconds timeout) const {
    const timespec time = internal::ToTimespec(timeout);
    if (timeout.count() > 0) internal::RawSyscall(SYS_futex, &value_, FUTEX_WAIT, value, &time);
  }

 private:
  void WakeAll() { internal::RawSyscall(SYS_futex, &value_, FUTEX_WAKE, INT_MAX); }

  std::atomic<uint32_t> value_{0};
};

}  // namespace vmp::cli
