#pragma once

#include <array>
#include <boost/intrusive/set.hpp>
#include <mutex>

#include "vm_profiler/alloc/heap_events.h"

namespace vmp::internal {

using hook_support::LiveBlock;

void ClearFilter(hook_support::LiveFilter& filter);

// One heap's live sampled blocks, by address. Any thread may use it, even from within malloc.
//
// Invariant: a filter slot belongs to one shard, and changes only under that shard's lock. The slot
// holds the number of blocks whose addresses hash to it, except that once it reaches its maximum it
// stays there. Nothing is allocated or freed under a lock, and no thread holds two.
class LiveTable {
 public:
  explicit LiveTable(hook_support::LiveFilter& filter) : filter_(filter) {}
  LiveTable(const LiveTable&) = delete;
  LiveTable& operator=(const LiveTable&) = delete;
  // Resets every slot of the filter to zero.
  ~LiveTable();

  // Adds a block. If another block has the same address, its free must have been missed, so it is
  // removed and returned.
  MallocPtr<LiveBlock> Insert(MallocPtr<LiveBlock> block);
  // Removes and returns the block at `address`, or returns null if there is none.
  MallocPtr<LiveBlock> Extract(Address address) {
    return ExtractFirst(ShardOf(address), {address, 1});
  }
  // Removes each block that begins in the range, and passes it to `take`.
  void ExtractRange(AddressRange range, const auto& take) {
    for (Shard& shard : shards_) {
      while (MallocPtr<LiveBlock> block = ExtractFirst(shard, range)) take(std::move(block));
    }
  }

 private:
  struct AddressOf {
    using type = Address;
    Address operator()(const LiveBlock& block) const { return block.address; }
  };
  struct alignas(64) Shard {
    std::mutex mutex;
    boost::intrusive::set<
        LiveBlock,
        boost::intrusive::member_hook<LiveBlock, decltype(LiveBlock::hook), &LiveBlock::hook>,
        boost::intrusive::key_of_value<AddressOf>>
        blocks;
  };
  // The count is prime because the addresses of large blocks have the same low bits, and would
  // otherwise crowd into a few shards.
  static constexpr size_t kShardCount = 61;

  Shard& ShardOf(Address address) {
    return shards_[hook_support::FilterSlot(address) % kShardCount];
  }
  std::unique_lock<std::mutex> Lock(Shard& shard) const;
  MallocPtr<LiveBlock> ExtractFirst(Shard& shard, AddressRange range);
  void Count(Address address, int change);

  hook_support::LiveFilter& filter_;
  const ProcessId process_ = ThisProcessId();
  std::array<Shard, kShardCount> shards_;
};

}  // namespace vmp::internal
