// The process's profiler. Any thread may call any of these at any time, but no signal handler may.
#pragma once

#include <cstddef>
#include <string_view>

#include "codemap/code_map.h"
#include "vm_profiler/interrupter.h"
#include "vm_profiler/profile.h"
#include "vm_profiler/stacks.h"

namespace vmp {

// The code map that the profiler reads. It is never destroyed. Keep it up to date whether or not a
// profile is running, so that one can start at any time.
CodeMap& ProcessCodeMap();

// Has the calling thread sampled, in this profile and later ones, until it exits or unregisters.
// With no name it keeps the one it has, at first the system's. Repeating the call is cheap.
Status RegisterThisThread(std::string_view name = {});
void UnregisterThisThread();
// Switches a registered thread off, or on again.
Status SetThreadSampled(ThreadId thread, bool sampled);

inline constexpr size_t kLargestMaxDepth = size_t{1} << 20;
inline constexpr size_t kLargestBufferBytes = size_t{1} << 30;

struct ProfilerOptions {
  Clock clock = Clock::kCpu;
  uint32_t hz = 1000;
  int signal = 0;  // 0 for SIGPROF.
  size_t max_depth = kDefaultMaxDepth;
  // For each thread's samples on their way to the collector. A frame takes 16 bytes.
  size_t buffer_bytes = size_t{256} << 10;
};

// One profile runs at a time. The child of a fork has none running.
Status StartProfiling(const ProfilerOptions& options = {});
// Pausing twice, or resuming twice, does nothing.
Status PauseProfiling();
Status ResumeProfiling();
Result<Profile> StopProfiling();

}  // namespace vmp
