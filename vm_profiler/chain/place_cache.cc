#include "vm_profiler/chain/place_cache.h"

#include <new>
#include <thread>

#include "vm_profiler/os/mapping.h"

namespace vmp::internal {

PlaceCache* PlaceCache::Create() {
  Result<Mapping> pages = Mapping::Anonymous(sizeof(PlaceCache));
  return pages.ok() ? new (pages->Release().data()) PlaceCache : nullptr;
}

PlaceDescription* PlaceCache::BeginIfNew(RegionId place) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  const size_t first = FirstWayOf(place);
  size_t oldest = first;
  uint64_t oldest_use = UINT64_MAX;
  for (size_t way = first; way < first + kWays; ++way) {
    const RegionId key = KeyAt(way).load(kRelaxed);
    const std::atomic_ref last_used(entries_[way].last_used);
    const uint64_t used = last_used.load(kRelaxed);
    if (key == place) {
      // Threads share this line of memory, so it is not written without need.
      if (const uint64_t now = clock_.load(kRelaxed); used != now) last_used.store(now, kRelaxed);
      return nullptr;
    }
    if (key != kBusy && used < oldest_use) {
      oldest = way;
      oldest_use = used;
    }
  }
  // Another thread may take the oldest entry first, and then any other will do.
  for (size_t tries = 0; tries < kWays; ++tries) {
    const size_t way = first + (oldest + tries) % kWays;
    if (KeyAt(way).exchange(kBusy, std::memory_order_acquire) == kBusy) continue;
    std::atomic_ref(entries_[way].last_used).store(++clock_, kRelaxed);
    return &descriptions_[way];
  }
  return nullptr;
}

void PlaceCache::End(RegionId place, PlaceDescription& description, bool is_whole) {
  KeyAt(static_cast<size_t>(&description - descriptions_.data()))
      .store(is_whole ? place : RegionId::kNone, std::memory_order_release);
}

std::optional<LocationDescription> PlaceCache::Find(RegionId place) {
  PlaceDescription copy;
  return Copy(place, copy) ? std::optional(copy.Expand()) : std::nullopt;
}

bool PlaceCache::Copy(RegionId place, PlaceDescription& out) {
  // An entry that a thread held at a fork stays busy in the child, so the wait has a limit.
  constexpr int kMostWaits = 100;
  const size_t first = FirstWayOf(place);
  for (int waits = 0; waits < kMostWaits; ++waits) {
    bool is_any_busy = false;
    for (size_t way = first; way < first + kWays; ++way) {
      RegionId key = place;
      if (KeyAt(way).compare_exchange_strong(key, kBusy, std::memory_order_acquire)) {
        out = descriptions_[way];
        KeyAt(way).store(place, std::memory_order_release);
        return true;
      }
      is_any_busy |= key == kBusy;
    }
    if (!is_any_busy) break;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return false;
}

}  // namespace vmp::internal
