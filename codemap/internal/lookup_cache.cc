#include "codemap/internal/lookup_cache.h"

#include "codemap/os/process.h"

namespace vmp::internal {

// Entries need no initialization, since one of all zeros says that address zero is in no region.
LookupCache::LookupCache() : entries_(Address::Of(MapZeros(kLargestSize * sizeof(Entry)).data())) {}

LookupCache::~LookupCache() {
  UnmapZeros({entries_.As<std::byte>(), kLargestSize * sizeof(Entry)});
}

void LookupCache::Store(Address address, Version before_lookup, const CodeFacts& facts) {
  const auto [region, offset] = facts.location;
  if (Raw(region) >> (64 - kRegionAt) != 0 || Raw(offset) >> kFlagsAt != 0) return;
  const uint64_t place = Raw(region) << kRegionAt | Raw(offset) |
                         (facts.is_bytecode ? kBytecode : 0) |
                         (facts.is_compiled_script ? kCompiledScript : 0) |
                         (facts.replaces_interpreted_frame ? kReplaces : 0);

  if (const auto [index, shift] = BitOfArea(address);
      facts.rule.exists() && (areas_[index].load(std::memory_order_relaxed) >> shift & 1) == 0)
    areas_[index].fetch_or(uint64_t{1} << shift, std::memory_order_relaxed);

  // The two ways take turns, unless one has the address already.
  Entry* set = view().SetFor(address);
  Entry* entry = set[0].address == address ? &set[0] : &set[1];
  if (entry->address != address) {
    entry = &set[set[0].stamp >> 32 > set[1].stamp >> 32 ? 1 : 0];
    if (size_t size = size_; size < kLargestSize && ++arrivals_ >= size) {
      arrivals_ = 0;
      size_.compare_exchange_strong(size, 2 * size);
    }
  }

  uint64_t stamp = entry->stamp.load(std::memory_order_relaxed);
  if (stamp % 2 != 0 || !entry->stamp.compare_exchange_strong(stamp, stamp + 1)) return;
  entry->address.store(address, std::memory_order_release);
  entry->rule.store(facts.rule.bits(), std::memory_order_release);
  entry->place.store(place, std::memory_order_release);
  entry->stamp.store(((stamp >> 32) + 1) << 32 | Raw(before_lookup), std::memory_order_release);
}

void LookupCache::Forget(AddressRange range) {
  const size_t first = range.start.value() / kPageSize;
  const size_t last = std::min((range.end() - 1).value() / kPageSize, first + kVersionCount - 1);
  for (size_t page = first; page <= last; ++page) versions_[page % kVersionCount] += 2;
}

}  // namespace vmp::internal
