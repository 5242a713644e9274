#include "vm_profiler/alloc/heap_recorder.h"

#include "vm_profiler/sources/packed_labels.h"

namespace vmp::internal {
namespace {

// Cuts a managed object's stack at its newest script frame. Otherwise the VM's allocator would be
// the leaf of every stack, and would hide the script's line.
StackIndex UpToNewestScriptFrame(const Profile& profile, StackIndex stack) {
  for (StackIndex next = stack; next != StackIndex::kNone; next = profile[next].caller) {
    if (profile[profile[profile[next].frame].function].kind == Profile::Function::Kind::kScript)
      return next;
  }
  return stack;
}

}  // namespace

void HeapRecorder::AddAllocation(const AllocationEvent& event, StackIndex stack, nanoseconds time,
                                 Recording& recording) {
  Profile::Allocation block{.id = event.id,
                            .time = time,
                            .size = event.size,
                            .count = event.count,
                            .stack = stack,
                            .labels = recording.AddLabelSet(UnpackLabels(event.packed_labels)),
                            .heap = event.heap,
                            .complete = event.complete};
  if (event.heap == Profile::Heap::kManaged) {
    block.stack = UpToNewestScriptFrame(recording.profile(), stack);
    block.type = recording.AddType({event.type.begin(), event.type.end()});
  }
  Profile::Thread& thread = recording.AddThread(event.thread, event.thread_serial, std::nullopt);
  if (thread.name.empty()) thread.name = event.thread_name.data();
  recording.AddAllocation(thread, block);
  ChangeLevel(event.heap, event.estimated_bytes, time, recording.profile());
}

void HeapRecorder::AddFree(const HeapEvent& event, nanoseconds time, Recording& recording) {
  recording.AddFree({event.id, time});
  ChangeLevel(event.heap, -event.estimated_bytes, time, recording.profile());
}

// Updates the heap's counter of live bytes. To keep the counter small, changes within one
// millisecond share a point, which holds the last level.
void HeapRecorder::ChangeLevel(Profile::Heap heap, int64_t bytes, nanoseconds time,
                               Profile& profile) {
  Profile::Counter& counter = profile.counters[std::string(kCounterNames[Raw(heap)])];
  counter.unit = CounterUnit::kBytes;
  if (counter.points.empty() || time - counter.points.back().time >= std::chrono::milliseconds(1))
    counter.points.push_back({time});
  counter.points.back().value = live_bytes_[Raw(heap)] += bytes;
}

}  // namespace vmp::internal
