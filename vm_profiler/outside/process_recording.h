#pragma once

#include "vm_profiler/alloc/heap_recorder.h"
#include "vm_profiler/outside/code/process_code.h"

namespace vmp::internal {

// Builds the profiles of one program in another process, a window at a time. The times that it is
// given are monotonic. One thread at a time.
class ProcessRecording {
 public:
  ProcessRecording(ProcessCode& code, bool keeps_code, nanoseconds window_began)
      : code_(code),
        keeps_code_(keeps_code),
        recording_(NewRecording()),
        window_began_(window_began) {}

  // For the child of a fork.
  void InheritFrom(const ProcessRecording& parent);

  // The reference is good until the next call of any method.
  Profile::Thread& ThreadOf(ThreadId id, const std::string& name) {
    return recording_.AddThread(id, /*serial=*/0, name);
  }

  // Returns a sample that has no time or weight yet. It is good until the window ends.
  Profile::Sample Describe(const WalkedStack& stack, bool is_kernel_time,
                           const Profile::LabelSet& labels = {});
  void AddSample(Profile::Thread& thread, Profile::Sample sample, nanoseconds time);
  void AddStacklessTime(Profile::Thread& thread, Stackless reason, nanoseconds time,
                        nanoseconds cpu_time) {
    recording_.AddStacklessTime(thread, reason, time, cpu_time);
  }

  void AddAllocation(ThreadId thread, nanoseconds time, const BlockEvent& block,
                     std::string_view type, const WalkedStack& stack,
                     std::span<const char> packed_labels);
  void AddFree(nanoseconds time, const BlockEvent& block);
  // `marker` has monotonic times, and `stack` may be null.
  void AddMarker(Profile::Thread& thread, Profile::Marker marker, const WalkedStack* stack,
                 const Profile::LabelSet& labels);
  void SetCounter(nanoseconds time, std::string_view name, const CounterEvent& level);
  // Call this once every report from before `up_to` has been applied. Only announced regions have
  // their changes reported. Others are read from outside as a walk meets them, and copied at once.
  void CheckKeptCode(nanoseconds up_to) {
    if (code_.library_announces()) recording_.CheckKeptCode(up_to);
  }
  void SetScriptSource(std::string_view file, std::string_view text);

  // Returns what was recorded since the last call, with native code unnamed. It has a duration, but
  // no start time or settings.
  Profile TakeWindow(nanoseconds now);

 private:
  nanoseconds InWindow(nanoseconds time) const {
    return std::max(time - window_began_, nanoseconds(0));
  }
  Recording NewRecording() const;
  void NameGeneratedCode();
  void BeginCountersAtLevelsOf(const Profile& earlier);

  ProcessCode& code_;
  const bool keeps_code_;
  Recording recording_;
  HeapRecorder heaps_;
  nanoseconds window_began_;
  std::map<std::string, std::shared_ptr<const std::string>> script_sources_;
};

}  // namespace vmp::internal
