#pragma once

#include <array>
#include <boost/intrusive/set.hpp>
#include <mutex>

#include "vm_profiler/alloc/heap_events.h"

namespace vmp::internal {

using hook_support::LiveBlock;

void ClearFilter(hook_support::LiveFilter& filter);

// One heap's sampled blocks, by address. For any thread, also within malloc.
//
// Invariant: a filter slot belongs to one shard, and changes only under that shard's lock. It is
// the number of blocks at its addresses, or has stuck at its maximum. Nothing is allocated or freed
// under a lock, and no thread holds two.
class LiveTable {
 public:
  explicit LiveTable(hook_support::LiveFilter& filter) : filter_(filter) {}
  LiveTable(const LiveTable&) = delete;
  LiveTable& operator=(const LiveTable&) = delete;
  // Leaves the filter all zero.
  ~LiveTable();

  // Returns the block that had the address, whose free must have gone unseen.
  MallocPtr<LiveBlock> Insert(MallocPtr<LiveBlock> block);
  // Null if the address has none.
  MallocPtr<LiveBlock> Extract(Address address) {
    return ExtractFirst(ShardOf(address), {address, 1});
  }
  // Passes each block that begins in the range to `take`.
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
  static constexpr size_t kShardCount = 61;  // A prime, as large blocks share their low bits.

  Shard& ShardOf(Address address) {
    return shards_[hook_support::FilterSlot(address) % kShardCount];
  }
  std::unique_lock<std::mutex> Lock(Shard& shard) const;
  MallocPtr<LiveBlock> ExtractFirst(Shard& shard, AddressRange range);
  void Count(Address address, int change);

  hook_support::LiveFilter& filter_;
  const int64_t process_ = ThisProcessId();
  std::array<Shard, kShardCount> shards_;
};

}  // namespace vmp::internal
