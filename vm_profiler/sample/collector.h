#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "vm_profiler/alloc/allocation_sampler.h"
#include "vm_profiler/alloc/heap_recorder.h"
#include "vm_profiler/interop/jit_listings.h"
#include "vm_profiler/native/process_code.h"
#include "vm_profiler/platform/threads.h"
#include "vm_profiler/profile/recording.h"
#include "vm_profiler/sample/thread_sampler.h"

namespace vmp::internal {

struct ThreadIdentity {
  ThreadId id{};
  uint64_t serial = 0;
  std::string name;
};

// AddMarker, for a wrapper whose own frame is not to show.
void AddMarkerFrom(const Marker& marker, Address caller);

// Moves samples from the threads' rings into a recording, on a thread of its own. It serves one
// profile. Calls to it must not overlap.
class Collector {
 public:
  // One thread's part. Valid until it is passed to RemoveThread, or until Stop.
  struct Source {
    ThreadIdentity thread;
    std::unique_ptr<ThreadSampler> sampler;
    bool removed = false;
    bool is_in_recording = false;  // Under its present name.
  };

  // `mutex` guards what the collector's thread shares with its callers, `listings` included.
  Collector(ProcessCode& code, JitListings& listings, ForkSafeMutex& mutex,
            const ProfilerOptions& options);

  Status Start();
  void Stop();
  // For the child of a fork, before destruction.
  void AbandonAfterFork();
  // What was recorded since the last call, with native code unnamed.
  Profile TakeWindow();

  void SampleAllocations(const AllocationOptions& options);
  // Keeps the options, and the blocks that are being followed.
  void SetHeapsSampled(bool native, bool managed);

  Source& AddThread(const ThreadIdentity& thread, const ThreadStacks& stacks);
  void RenameThread(Source& source, std::string name);
  void NoteFailure(const Source& source, std::string failure);
  // Its sampler must be out of use. Samples still in its ring are kept.
  void RemoveThread(Source& source);

  // For the calling thread. Frames newer than the one at `caller` are left out of the stack.
  void AddMarker(const ThreadIdentity& thread, const Marker& marker, Address caller);
  void SetCounter(std::string_view name, int64_t value, CounterUnit unit);

 private:
  // These need the mutex.
  void Collect();
  void RefreshCode();
  void Drain(const Source& source, size_t size, Profile::Thread& thread);
  void RecordHeapEvent(HeapEvent& event);
  StackIndex AddWalk(nanoseconds time, WalkEnd& end, bool& complete);
  void AddStacklessTime(const Source& source, Profile::Thread& thread);
  Profile EndRecording();
  void ForgetOldSegments();
  Profile::Thread& ThreadOf(const ThreadIdentity& thread);
  nanoseconds SinceRecordingBegan(nanoseconds monotonic_time) const;

  ProcessCode& code_;
  JitListings& listings_;
  const ProfilerOptions options_;
  // The system's clock can jump, so it is read only once.
  const std::chrono::system_clock::time_point monotonic_epoch_ =
      std::chrono::system_clock::now() - MonotonicTime();
  HelperThread thread_;
  Doorbell doorbell_;
  std::atomic<bool> stopping_{false};

  ForkSafeMutex& mutex_;
  CodeMap::NameKeeper names_;
  std::list<Source> sources_;
  MistakableRegions mistakable_;
  // These have room for any sample, so that one can always be taken from its ring.
  std::vector<SampledFrame> frames_;
  std::vector<char> packed_labels_;
  nanoseconds recording_began_ = MonotonicTime();
  Recording recording_;
  std::unique_ptr<AllocationSampler> allocations_;  // Null until they are first sampled.
  HeapRecorder heaps_;
  bool repeats_live_blocks_ = false;
  // A flight recorder ends its recording now and then, so that old stacks and names can be dropped.
  std::deque<Profile> segments_;
};

}  // namespace vmp::internal
