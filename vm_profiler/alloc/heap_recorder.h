#pragma once

#include <array>

#include "vm_profiler/alloc/heap_events.h"

namespace vmp::internal {

// Adds the collector's heap events to the current recording. It outlives each recording, so that
// the heaps' counters of live bytes carry on across snapshots.
class HeapRecorder {
 public:
  // Indexed by Profile::Heap.
  static constexpr std::array<std::string_view, 2> kCounterNames = {"Native heap", "Managed heap"};

  // `time` counts from the start of the recording.
  void AddAllocation(const AllocationEvent& event, StackIndex stack, nanoseconds time,
                     Recording& recording);
  void AddFree(const HeapEvent& event, nanoseconds time, Recording& recording);

 private:
  void ChangeLevel(Profile::Heap heap, int64_t bytes, nanoseconds time, Profile& profile);

  std::array<int64_t, 2> live_bytes_{};  // Indexed by Profile::Heap.
};

}  // namespace vmp::internal
