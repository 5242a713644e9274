#pragma once

#include <atomic>

#include "vm_profiler/alloc/block_sampler.h"
#include "vm_profiler/discover/discovery.h"

namespace vmp::internal {

// Walks the stacks of one profile's allocation samples, and queues them for its collector.
//
// Invariant: the program's threads produce, within malloc and under ScopedOwnWork, and the
// collector consumes. They share only the live tables, the queue and the atomics. A producer never
// takes a lock of the collector's, which may be waiting for one that malloc's caller holds.
class AllocationSampler final : public BlockSampler {
 public:
  AllocationSampler(Discovery& discovery, Doorbell& collector, size_t max_depth);

  void OnFree(MallocPtr<LiveBlock> block) override;

  // For the collector. In each pass it takes in the events, loads the libraries that a look has
  // found, and says when that look was.
  HeapEventQueue& events() { return queue_; }
  void OnLibrariesLoaded(nanoseconds looked_at);
  void CountLost() { ++lost_; }
  uint64_t TakeLostCount() { return lost_.exchange(0); }

 protected:
  void Sample(const NewBlock& block, double count) override;

 private:
  bool Record(const NewBlock& block, double count);
  bool WaitForCollector();

  Discovery& discovery_;
  Doorbell& collector_;
  const size_t max_depth_;
  std::atomic<uint64_t> lost_{0};

  std::atomic<nanoseconds> collector_looked_at_{};
  std::atomic<bool> collector_is_stuck_{false};

  HeapEventQueue queue_;
};

}  // namespace vmp::internal
