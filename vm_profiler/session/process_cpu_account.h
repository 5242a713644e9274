#pragma once

#include <mutex>
#include <optional>

#include "vm_profiler/os/threads.h"
#include "vm_profiler/profile.h"

namespace vmp::internal {

// A profile of all threads cannot list those that it never found. It can still say how much time
// they took, by comparing its samples with this process's own clock. Any thread may call it, but no
// signal handler. The child of a fork never uses its parent's.
class ProcessCpuAccount {
 public:
  // Both do nothing if they are repeated.
  void Resume();
  void Pause();

  // Call this with each window in turn.
  void WarnOfMissingTime(Profile& window);

 private:
  nanoseconds TakeTimeUsed();

  std::mutex mutex_;                          // Guards the rest. No other lock is taken under it.
  nanoseconds used_{};                        // Since the last window, up to `counted_until_`.
  std::optional<nanoseconds> counted_until_;  // On the process's clock. None while paused.
};

}  // namespace vmp::internal
