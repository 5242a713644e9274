#pragma once

#include <array>

#include "vm_profiler/alloc/heap_events.h"

namespace vmp::internal {

// Puts heap events into one recording after another, and keeps each heap's counter. For the
// collector.
class HeapRecorder {
 public:
  // `time` counts from the start of the recording.
  void AddAllocation(const AllocationEvent& event, StackIndex stack, nanoseconds time,
                     Recording& recording);
  void AddFree(const HeapEvent& event, nanoseconds time, Recording& recording);

 private:
  void ChangeLevel(Profile::Heap heap, int64_t bytes, nanoseconds time, Profile& profile);

  std::array<int64_t, 2> live_bytes_{};  // By heap.
};

}  // namespace vmp::internal
