// Many programs block every signal on their worker threads, or wait for every signal on one. They
// do not mean ours, so it is left out of such sets. A set that singles it out is taken at its word.
// Everything here is async-signal-safe.
#pragma once

#include <csignal>

#include "vm_profiler/channel/channel.h"

namespace vmp::cli::agent {

// No program has a use for SIGSTKFLT, so a set that has it was made by filling.
inline bool IsFilled(const sigset_t& set) { return sigismember(&set, SIGSTKFLT) == 1; }

// Changes the calling thread's mask, past the wrappers. Returns the mask from before.
inline uint64_t ChangeRealMask(int how, uint64_t signals) {
  uint64_t before = 0;
  internal::RawSyscall(SYS_rt_sigprocmask, how, &signals, &before, sizeof signals);
  return before;
}

constexpr uint64_t MaskOf(int signal) { return uint64_t{1} << (signal - 1); }

inline void UnblockSignalUnlessSingledOut() {
  if ((ChangeRealMask(SIG_BLOCK, 0) & MaskOf(SIGSTKFLT)) != 0)
    ChangeRealMask(SIG_UNBLOCK, MaskOf(kSampleSignal));
}

class ScopedSignalBlocked {
 public:
  ScopedSignalBlocked() = default;
  ScopedSignalBlocked(const ScopedSignalBlocked&) = delete;
  ScopedSignalBlocked& operator=(const ScopedSignalBlocked&) = delete;
  ~ScopedSignalBlocked() { ChangeRealMask(SIG_SETMASK, before_); }

 private:
  const uint64_t before_ = ChangeRealMask(SIG_BLOCK, MaskOf(kSampleSignal));
};

}  // namespace vmp::cli::agent
