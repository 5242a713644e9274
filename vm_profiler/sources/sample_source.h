#pragma once

#include <string>

#include "vm_profiler/sources/sample_queue.h"

namespace vmp::internal {

struct ThreadIdentity {
  ThreadId id{};
  uint64_t serial = 0;  // Tells apart threads that the system gave the same id.
  std::string name;
};

// Where a source gets a queue for each thread that it samples. Any thread may call it, but no
// signal handler.
class SampleSink {
 public:
  virtual ~SampleSink() = default;

  // The queue lasts until it is passed to RemoveThread.
  virtual SampleQueue& AddThread(const ThreadIdentity& thread) = 0;
  virtual void RenameThread(SampleQueue& thread, std::string name) = 0;
  // Says in the current profile why the thread cannot be sampled.
  virtual void NoteFailure(SampleQueue& thread, std::string failure) = 0;
  // The source must be done with the queue. Samples that are still in it are kept.
  virtual void RemoveThread(SampleQueue& thread) = 0;
};

// Stops a target's threads at a steady rate, and delivers each one's registers, stack, time and
// weight. A source may walk as much of the stack itself as it likes, and deliver a copy of the
// rest.
//
// It serves one session at a time, whose calls to it never overlap.
class SampleSource {
 public:
  virtual ~SampleSource() = default;

  // Delivers to `sink` from now on, but takes no sample before Resume. If this runs out of memory,
  // Disconnect must still be called.
  virtual void Connect(SampleSink& sink, const ProfilerOptions& options) = 0;
  // Returns the clock in use, which is never Clock::kCpu.
  virtual Result<Clock> Resume() = 0;
  // Once this returns, nothing more is pushed. Pausing twice does nothing.
  virtual void Pause() = 0;
  // Catches up with the threads that have begun or ended, for ProfilerOptions::sample_all_threads.
  // The collector's thread calls it, so it alone may overlap the other calls. That thread is left
  // out.
  virtual void FindThreads() {}
  // Tells the sink again of each thread that cannot be sampled, since every snapshot says so.
  virtual void ReportFailures() = 0;
  // Gives back every queue. The source must be paused.
  virtual void Disconnect() = 0;
};

}  // namespace vmp::internal
