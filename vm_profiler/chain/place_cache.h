#pragma once

#include <atomic>
#include <optional>

#include "vm_profiler/chain/place.h"

namespace vmp::internal {

// The descriptions of the places that walks have met most recently. It lies in fresh pages, and
// touches only those that it uses. Any thread may call it, and all but Create and Find is
// async-signal-safe.
//
// Invariant: a description belongs to whoever changed its key to kBusy, until that thread stores
// another key. While the key is a place's id, the description is that place's, and is whole. Nobody
// waits for a busy entry in a walk: the place is just described again, in another.
class PlaceCache final : public PlaceStore {
 public:
  // Returns null if there is no memory. A cache is never freed, since a handler may be using it.
  static PlaceCache* Create();

  PlaceDescription* BeginIfNew(RegionId place) override;
  void End(RegionId place, PlaceDescription& description, bool is_whole) override;

  // Both fail if the place has been pushed out. They wait up to 10 ms for a busy entry, so the
  // sampling handler must not call them.
  bool Copy(RegionId place, PlaceDescription& out);
  std::optional<LocationDescription> Find(RegionId place);

 private:
  static constexpr size_t kWays = 4;
  static constexpr size_t kEntries = 16384;
  static constexpr RegionId kBusy{1};

  // These are used through std::atomic_ref, since a std::atomic's constructor would write to them.
  struct Entry {
    RegionId key;
    uint64_t last_used;
  };

  static size_t FirstWayOf(RegionId place) { return Raw(place) % (kEntries / kWays) * kWays; }
  std::atomic_ref<RegionId> KeyAt(size_t index) { return std::atomic_ref(entries_[index].key); }

  std::atomic<uint64_t> clock_{0};  // Rises at each miss.
  alignas(64) std::array<Entry, kEntries> entries_;
  std::array<PlaceDescription, kEntries> descriptions_;
};

}  // namespace vmp::internal
