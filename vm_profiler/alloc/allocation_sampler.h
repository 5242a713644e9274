#pragma once

#include <atomic>

#include "vm_profiler/alloc/live_table.h"
#include "vm_profiler/allocations.h"

namespace vmp::internal {

struct NewBlock {
  Profile::Heap heap;
  Address address;
  size_t size;
  std::string_view type;
  Address caller;  // The return address at which its stack begins.
};

// Takes one profile's allocation samples, and matches frees to them.
//
// Invariant: the program's threads produce, within malloc and under ScopedOwnWork, and the
// collector consumes. They share only the live tables, the queue and the atomics. A producer never
// takes a lock of the collector's, which may be waiting for one that malloc's caller holds.
class AllocationSampler {
 public:
  AllocationSampler(const CodeMap& code, Doorbell& collector, size_t max_depth);

  // For the producers.
  void OnAllocation(const NewBlock& block, hook_support::Generation generation,
                    hook_support::Countdown& countdown);
  LiveTable& live(Profile::Heap heap) {
    return heap == Profile::Heap::kNative ? native_ : managed_;
  }
  void Follow(MallocPtr<LiveBlock> block);
  void OnFree(MallocPtr<LiveBlock> block);  // Does nothing with null.
  bool Made(const LiveBlock& block) const { return block.id >= first_id_; }

  // Call it before the new generation is published.
  void Configure(const AllocationOptions& options);
  uint64_t interval() const { return interval_; }

  // For the collector. In each pass it calls the first, loads new libraries, and calls the second.
  HeapEvents BeginPass();
  void OnLibrariesLoaded();
  void CountLost() { ++lost_; }
  uint64_t TakeLostCount() { return lost_.exchange(0); }

 private:
  bool Record(const NewBlock& block, double count);
  bool WaitForCollector();

  const CodeMap& code_;
  Doorbell& collector_;
  const size_t max_depth_;
  // No sample takes under a nanosecond, so later profiles and programs get higher ids.
  const AllocationId first_id_{static_cast<uint64_t>(MonotonicTime().count())};
  std::atomic<uint64_t> sample_count_{0};
  std::atomic<uint64_t> lost_{0};

  std::atomic<uint64_t> interval_{0};
  std::atomic<uint64_t> seed_{0};
  std::atomic<uint64_t> countdowns_seeded_{0};

  std::atomic<uint64_t> passes_begun_{0};
  std::atomic<uint64_t> passes_with_libraries_{0};
  std::atomic<bool> collector_is_stuck_{false};

  HeapEventQueue queue_;
  LiveTable native_{hook_support::native_heap.filter};
  LiveTable managed_{hook_support::managed_heap.filter};
};

}  // namespace vmp::internal
