#pragma once

#include <memory>
#include <set>

#include "vm_profiler/discover/discovery.h"
#include "vm_profiler/sources/sample_source.h"

namespace vmp::internal {

// What a profile that samples all threads is running with.
struct SamplingSetup {
  Discovery& discovery;
  SampleSink& sink;
  ProfilerOptions options;
  Clock clock;  // The one that the registered threads were given.
};

// Samples the threads of this process that have not registered, from a resume to the next pause. It
// needs the source's mutex. The folder that implements ThreadInterrupter defines the two static
// functions.
class UnregisteredThreads {
 public:
  static std::unique_ptr<UnregisteredThreads> Create(const SamplingSetup& setup);

  // For the child of a fork, which may then only leak `threads`. That is null if there is none, or
  // if it may be half changed.
  static void AbandonAfterFork(UnregisteredThreads* threads);

  virtual ~UnregisteredThreads() = default;

  // `all` is every thread of the process. Those in `left_out` are not sampled.
  virtual void Update(const std::set<ThreadId>& all, const std::set<ThreadId>& left_out) = 0;

  // Stops sampling the thread at once. The next update finds it again, unless it is left out.
  virtual void Release(ThreadId thread) = 0;

  virtual void ReportFailures() = 0;
};

}  // namespace vmp::internal
