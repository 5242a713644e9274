#pragma once

#include <atomic>
#include <list>
#include <memory>

#include "codemap/internal/registry.h"
#include "vm_profiler/alloc/allocation_sampler.h"
#include "vm_profiler/alloc/heap_recorder.h"
#include "vm_profiler/profile/recording.h"
#include "vm_profiler/session/sample_finisher.h"
#include "vm_profiler/sources/sample_source.h"

namespace vmp::internal {

// Moves one profile's samples from the threads' queues into a recording, in passes. A thread of its
// own makes a pass now and then, and so does whoever takes a window. Any thread may call it, but no
// signal handler.
//
// Invariant: `pass_mutex_` makes its holder the one consumer of every queue. `mutex_` guards the
// recording and the list of threads, and the program's threads wait for it. So a pass reads new
// code and finishes walks with `mutex_` released. It is given a look at the target that was taken
// with no lock held, and leaves whatever is newer than that for the next pass.
class Collector final : public SampleSink {
 public:
  Collector(Discovery& discovery, const ProfilerOptions& options);
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  ~Collector() override;

  // `source` must outlast the collector.
  Status Start(SampleSource& source);
  // Ends allocation sampling and the collector's thread. One more window can be taken after this.
  void Stop();
  // Appends what was recorded since the last call, with native code unnamed. That is one profile,
  // or for a flight recorder several, in order. If it runs out of memory, it keeps them all.
  void TakeWindow(Discovery::Look look, std::list<Profile>& window);

  SampleQueue& AddThread(const ThreadIdentity& thread) override;
  void RenameThread(SampleQueue& thread, std::string name) override;
  void NoteFailure(SampleQueue& thread, std::string failure) override;
  void RemoveThread(SampleQueue& thread) override;

  // These three are only for a target that is this process. Calls to them must not overlap.
  void ConfigureAllocations(const AllocationOptions& options);
  // Turns sampling on or off for each heap. Blocks that have a sample are still followed.
  void SetHeapsSampled(bool native, bool managed);
  // `thread` is the calling one. Frames newer than the one at `caller` are left out of the stack.
  void AddMarker(const ThreadIdentity& thread, const Marker& marker, Address caller);

  void SetCounter(std::string_view name, int64_t value, CounterUnit unit);

 private:
  struct SampledThread : SampleQueue {
    SampledThread(ThreadIdentity thread, const ProfilerOptions& options, Doorbell& doorbell)
        : SampleQueue(options, doorbell), identity(std::move(thread)) {}

    ThreadIdentity identity;
    bool is_removed = false;
    bool is_in_recording = false;  // Under its present name.
    // As of the start of the current pass:
    size_t size_to_drain = 0;
    bool was_removed = false;
  };

  enum class ThreadState : uint8_t { kRunning, kLooking, kStopped };

  void RunThread(std::atomic<ThreadState>& state, SampleSource& source);
  nanoseconds TimeBetweenPasses(nanoseconds finding_threads_took) const;

  // These need `pass_mutex_`, and take `mutex_` themselves.
  void Collect(Discovery::Look look);
  void Drain(SampledThread& thread, nanoseconds up_to);
  void RecordHeapEvent(HeapEvent& event);
  void AddCountsAndStacklessTime(SampledThread& thread);

  // These need `mutex_`.
  Recording NewRecording() const;
  void EndRecording();
  void ForgetOldSegments();
  Profile::Thread& ThreadOf(const ThreadIdentity& thread);
  nanoseconds SinceRecordingBegan(nanoseconds monotonic_time) const;

  void AbandonAfterFork();

  Discovery& discovery_;
  const ProfilerOptions options_;
  // The system's clock can jump, so it is read only once.
  const std::chrono::system_clock::time_point monotonic_epoch_ =
      std::chrono::system_clock::now() - MonotonicTime();
  std::optional<HelperThread> thread_;  // None unless it is running.
  // The thread shares this, since it may still be waiting for the loader when we are destroyed.
  const std::shared_ptr<std::atomic<ThreadState>> thread_state_ =
      std::make_shared<std::atomic<ThreadState>>(ThreadState::kRunning);
  Doorbell doorbell_;

  // `pass_mutex_` guards these.
  SampleFinisher finisher_;
  TakenSample sample_;

  // `mutex_` guards these.
  NameHold names_;  // Keeps dead regions until their samples have been described.
  std::list<SampledThread> threads_;
  nanoseconds recording_began_ = MonotonicTime();
  Recording recording_;
  std::unique_ptr<AllocationSampler> allocations_;  // Null until they are first sampled.
  HeapRecorder heaps_;
  bool has_sampled_native_heap_ = false;
  bool repeats_live_blocks_ = false;
  // A flight recorder ends its recording now and then, so that old stacks and names can be dropped.
  std::list<Profile> segments_;

  SlowWorkMutex pass_mutex_{LockRank::kCollectorPass};
  QuickMutex mutex_{LockRank::kCollector, [this](bool /*was_held*/) { AbandonAfterFork(); }};
};

}  // namespace vmp::internal
