#include "vm_profiler/alloc/live_table.h"

namespace vmp::internal {

// Writes only to the slots that are not zero, so that untouched pages still take no memory.
void ClearFilter(hook_support::LiveFilter& filter) {
  for (std::atomic<uint8_t>& count : filter) {
    if (count.load(std::memory_order_relaxed) != 0) count.store(0, std::memory_order_relaxed);
  }
}

LiveTable::~LiveTable() {
  for (Shard& shard : shards_) shard.blocks.clear_and_dispose(FreeMemory());
  ClearFilter(filter_);
}

// The child of a fork can free memory before our fork handlers run. If another thread held a
// shard's lock at the fork, it will never be released. The child therefore never waits, and the
// returned lock may not be held.
std::unique_lock<std::mutex> LiveTable::Lock(Shard& shard) const {
  std::unique_lock lock(shard.mutex, std::try_to_lock);
  if (!lock && ThisProcessId() == process_) lock.lock();
  return lock;
}

MallocPtr<LiveBlock> LiveTable::Insert(MallocPtr<LiveBlock> block) {
  Shard& shard = ShardOf(block->address);
  const std::unique_lock lock = Lock(shard);
  if (!lock) return block;
  LiveBlock& added = *block.release();
  const auto [place, is_new] = shard.blocks.insert(added);
  if (is_new) {
    Count(added.address, 1);
    return nullptr;
  }
  LiveBlock& stale = *place;
  shard.blocks.replace_node(place, added);
  return MallocPtr<LiveBlock>(&stale);
}

MallocPtr<LiveBlock> LiveTable::ExtractFirst(Shard& shard, AddressRange range) {
  const std::unique_lock lock = Lock(shard);
  if (!lock) return nullptr;
  const auto first = shard.blocks.lower_bound(range.start);
  if (first == shard.blocks.end() || !range.Contains(first->address)) return nullptr;
  LiveBlock& block = *first;
  shard.blocks.erase(first);
  Count(block.address, -1);
  return MallocPtr<LiveBlock>(&block);
}

// Relaxed ordering is enough: whatever synchronization hands a block to the thread that frees it
// also makes this store visible to that thread.
void LiveTable::Count(Address address, int change) {
  std::atomic<uint8_t>& slot = filter_[hook_support::FilterSlot(address)];
  const uint8_t count = slot.load(std::memory_order_relaxed);
  if (count != UINT8_MAX)
    slot.store(static_cast<uint8_t>(count + change), std::memory_order_relaxed);
}

}  // namespace vmp::internal
