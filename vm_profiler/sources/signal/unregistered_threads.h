#pragma once

#include <map>
#include <random>
#include <set>

#include "vm_profiler/sources/signal/unregistered_thread.h"

namespace vmp::internal {

// Samples the threads that have not registered, from a resume to the next pause. It needs the
// signal source's mutex.
class UnregisteredThreads {
 public:
  explicit UnregisteredThreads(SamplingSetup setup) : setup_(setup) {}

  // `all` is every thread of the process. Those in `left_out` are not sampled.
  void Update(const std::set<ThreadId>& all, const std::set<ThreadId>& left_out);
  // Stops sampling the thread at once. The next update finds it again, unless it is left out.
  void Release(ThreadId thread) { threads_.erase(thread); }
  void ReportFailures();
  // For the child of a fork, which may then only leak this.
  void DisownSources();

 private:
  const SamplingSetup setup_;
  std::optional<std::set<ThreadId>> all_at_last_update_;
  std::map<ThreadId, UnregisteredThread> threads_;
  std::minstd_rand random_{static_cast<uint32_t>(MonotonicTime().count())};
};

}  // namespace vmp::internal
