// The fast path that the hooks inline into every allocation and free, and the entry points of the
// slow path for sampled blocks. Nothing here changes errno, throws, or is a cancellation point.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "codemap/address.h"
#include "vm_profiler/base/own_work.h"

namespace vmp::hook_support {

// Each start of sampling gets a new generation. A thread that sees it change draws a new countdown.
// kProbe marks the test allocation that checks whether malloc reaches the hooks.
enum class Generation : uint32_t { kOff = 0, kProbe, kFirst };

// A counting filter that lets most frees skip the LiveTable. Each slot counts the live sampled
// blocks whose addresses hash to it, so zero means that a block was not sampled. LiveTable
// maintains the counts.
using LiveFilter = std::array<std::atomic<uint8_t>, size_t{1} << 18>;

// Neighbouring blocks get neighbouring slots, so the filter has the same cache locality as the
// heap.
inline size_t FilterSlot(Address block) {
  return ((block.value() >> 4) ^ (block.value() >> 22)) % std::tuple_size_v<LiveFilter>;
}

// The sampling state of one heap: the native or the managed one.
struct HeapState {
  bool MayBeSampled(const void* block) const {
    return filter[FilterSlot(Address::Of(block))].load(std::memory_order_relaxed) != 0;
  }

  // `watched` is set from the first start of sampling to the end of the profile, so that frees are
  // still seen while sampling is stopped.
  std::atomic<bool> watched{false};
  std::atomic<Generation> generation{Generation::kOff};
  alignas(64) LiveFilter filter{};
};
extern constinit HeapState native_heap;
extern constinit HeapState managed_heap;

// One thread's countdown to its next sampled byte on one heap.
struct Countdown {
  // Counts off a block's bytes, and returns true if the block is not to be sampled. Returns false
  // if it needs the slow path: it holds the chosen byte, or the countdown is of an old generation.
  bool Passes(Generation current, size_t size) {
    const uint64_t bytes = std::max<size_t>(size, 1);
    if (generation != current || bytes > bytes_to_skip) [[unlikely]]
      return current == Generation::kOff;
    bytes_to_skip -= bytes;
    return true;
  }

  uint64_t bytes_to_skip = 0;
  uint64_t random_state = 0;
  uint64_t interval = 0;  // The interval with which `bytes_to_skip` was drawn.
  Generation generation = Generation::kOff;
};
[[gnu::tls_model("initial-exec")]] extern constinit thread_local Countdown native_countdown;

// The slow path, for a block for which Passes returned false. The sample's stack begins at the
// return address `caller`.
void SampleNative(const void* block, size_t size, Address caller) noexcept;
// Records a free. Call it before the real free, after which another thread may get the address.
void FreeNative(const void* block) noexcept;

// Says that a library is being loaded in a way that binds it to another malloc than the hooks.
void NoteLibraryWithOwnMalloc(const char* path) noexcept;

// These two go around a realloc, which may or may not free the block. DetachNative removes the
// block's record, if it has one, so that it is not confused with another thread's new block at that
// address. SettleNative then records the free, or puts the record back.
struct LiveBlock;
LiveBlock* DetachNative(const void* block) noexcept;
void SettleNative(LiveBlock* record, bool was_freed) noexcept;

}  // namespace vmp::hook_support
