#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "vm_profiler/platform/threads.h"
#include "vm_profiler/profile/recording.h"
#include "vm_profiler/sample/thread_sampler.h"

namespace vmp::internal {

// Moves samples from the threads' rings into a recording, on a thread of its own. It serves one
// profile. Calls to it must not overlap.
class Collector {
 public:
  struct Options {
    size_t buffer_bytes;
    size_t max_depth;
  };
  // One thread's part. Valid until it is passed to RemoveThread, or until Stop.
  struct Source {
    std::unique_ptr<ThreadSampler> sampler;
    size_t thread_index = 0;
    bool removed = false;
  };

  // `mutex` guards what the collector's thread shares with its callers.
  Collector(const CodeMap& code, ModuleTable& modules, std::mutex& mutex, Options options);

  Status Start();
  // The sampler of each thread must be out of use by now.
  Recording Stop();

  Source& AddThread(ThreadId id, std::string name, const ThreadStacks& stacks);
  void RenameThread(const Source& source, std::string name);
  void NoteFailure(const Source& source, std::string failure);
  // Its sampler must be out of use. Samples still in its ring are kept.
  void RemoveThread(Source& source);

 private:
  void Collect();
  void Drain(const Source& source, size_t size);
  void AddStacklessTime(const Source& source);
  Profile::Thread& ThreadOf(const Source& source);

  const CodeMap& code_;
  ModuleTable& modules_;
  const Options options_;
  const nanoseconds start_time_ = MonotonicTime();
  HelperThread thread_;
  Doorbell doorbell_;
  std::atomic<bool> stopping_{false};

  std::mutex& mutex_;
  CodeMap::NameKeeper names_;
  std::list<Source> sources_;
  std::set<RegionId> mistakable_modules_;
  std::vector<SampledFrame> frames_;
  Recording recording_;
};

}  // namespace vmp::internal
