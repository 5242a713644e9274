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

// Picks the blocks to sample, and matches frees to them. A subclass sends the samples somewhere.
// The program's threads call it within malloc, and under ScopedOwnWork.
class BlockSampler {
 public:
  BlockSampler(const BlockSampler&) = delete;
  BlockSampler& operator=(const BlockSampler&) = delete;

  void OnAllocation(const NewBlock& block, hook_support::Generation generation,
                    hook_support::Countdown& countdown);
  LiveTable& live(Profile::Heap heap) {
    return heap == Profile::Heap::kNative ? native_ : managed_;
  }
  void Follow(MallocPtr<LiveBlock> block);
  virtual void OnFree(MallocPtr<LiveBlock> block) = 0;  // Does nothing with null.
  // Is told of allocations that it will not see, in a sentence for the user.
  virtual void OnProblem(std::string_view /*problem*/) {}
  bool Made(const LiveBlock& block) const { return block.id >= first_id_; }

  // Call it before the new generation is published.
  void Configure(const AllocationOptions& options);
  uint64_t interval() const { return interval_; }

 protected:
  static constexpr size_t kLongestTypeName = 1024;

  BlockSampler() = default;
  ~BlockSampler() = default;

  // `count` is how many blocks the sample stands for.
  virtual void Sample(const NewBlock& block, double count) = 0;
  // Gives the block an id. Returns null if there is no memory.
  MallocPtr<LiveBlock> MakeLiveBlock(const NewBlock& block, double count);
  AllocationId first_id() const { return first_id_; }

 private:
  // Ids count up from the time in nanoseconds. No sample is as quick as that, so later profiles and
  // programs always get higher ids.
  const AllocationId first_id_{static_cast<uint64_t>(MonotonicTime().count())};
  std::atomic<uint64_t> sample_count_{0};

  std::atomic<uint64_t> interval_{0};
  std::atomic<uint64_t> seed_{0};
  std::atomic<uint64_t> countdowns_seeded_{0};

  LiveTable native_{hook_support::native_heap.filter};
  LiveTable managed_{hook_support::managed_heap.filter};
};

}  // namespace vmp::internal
