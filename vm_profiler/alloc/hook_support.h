// What runs at every allocation and free, inline in the hooks, and the way on to the rare work.
// Nothing here changes errno, throws, or is a cancellation point.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "codemap/address.h"
#include "codemap/internal/own_work.h"

namespace vmp::hook_support {

// Each start of sampling has a new one, which makes every thread draw afresh.
enum class Generation : uint32_t { kOff = 0, kProbe, kFirst };

// How many sampled blocks are live at the addresses that share each slot. Most frees find zero, and
// are done. LiveTable keeps the counts.
using LiveFilter = std::array<std::atomic<uint8_t>, size_t{1} << 18>;

// Neighbouring blocks get neighbouring slots, so the filter is as kind to the cache as the heap is.
inline size_t FilterSlot(Address block) {
  return ((block.value() >> 4) ^ (block.value() >> 22)) % std::tuple_size_v<LiveFilter>;
}

// The native heap, or the managed one.
struct HeapState {
  bool MayBeSampled(const void* block) const {
    return filter[FilterSlot(Address::Of(block))].load(std::memory_order_relaxed) != 0;
  }

  std::atomic<bool> watched{false};  // From the first start to the end of the profile.
  std::atomic<Generation> generation{Generation::kOff};
  alignas(64) LiveFilter filter{};
};
extern constinit HeapState native_heap;
extern constinit HeapState managed_heap;

// One thread's trials on one heap.
struct Countdown {
  // Counts a block's bytes off, unless there is more to do.
  bool Passes(Generation current, size_t size) {
    const uint64_t bytes = std::max<size_t>(size, 1);
    if (generation != current || bytes > bytes_to_skip) [[unlikely]]
      return current == Generation::kOff;
    bytes_to_skip -= bytes;
    return true;
  }

  uint64_t bytes_to_skip = 0;
  uint64_t random_state = 0;
  uint64_t interval = 0;  // What it was drawn with.
  Generation generation = Generation::kOff;
};
[[gnu::tls_model("initial-exec")]] extern constinit thread_local Countdown native_countdown;

// For a block that did not pass. Its stack begins at the return address `caller`.
void SampleNative(const void* block, size_t size, Address caller) noexcept;
// Call it before the allocator can give the address to another thread.
void FreeNative(const void* block) noexcept;

// For realloc, which may or may not free a block. The first takes its record, if any, out of reach
// of other threads. Pass that to the second once the outcome is known.
struct LiveBlock;
LiveBlock* DetachNative(const void* block) noexcept;
void SettleNative(LiveBlock* record, bool was_freed) noexcept;

}  // namespace vmp::hook_support
