#include "vm_profiler/outside/code/remote_code_map.h"

#include <algorithm>

namespace vmp::internal {
namespace {

constexpr AddressRange kAllOfMemory{Address(), UINTPTR_MAX};

// Returns the first entry that ends above `address`.
auto FirstEndingAbove(auto& by_start, Address address) {
  auto next = by_start.upper_bound(address);
  if (next == by_start.begin()) return next;
  const auto before = std::prev(next);
  return address - before->first < before->second.size ? before : next;
}

}  // namespace

std::optional<uint64_t> RemoteCodeMap::ReadChangeCount() const {
  return ReadValue<uint64_t>(process_, published_ + offsetof(PublishedCodeMap, change_count));
}

void RemoteCodeMap::ForgetWhatHasChanged() {
  constexpr size_t kKept = PublishedCodeMap::kChangesKept;
  constexpr size_t kMostAddresses = 1 << 18;
  const std::optional<uint64_t> count = ReadChangeCount();
  if (count == changes_seen_ && fetched_.size() < kMostAddresses) return;
  const auto log = ReadValue<std::array<AddressRange, kKept>>(
      process_, published_ + offsetof(PublishedCodeMap, changes));
  // The count is read again, since the writer may have come round the ring meanwhile.
  const std::optional<uint64_t> count_after = ReadChangeCount();
  if (!count || !log || !count_after || *count - changes_seen_ >= kKept ||
      *count_after - changes_seen_ >= kKept || fetched_.size() >= kMostAddresses) {
    Forget(kAllOfMemory);
    fetched_.clear();
  } else {
    for (uint64_t next = changes_seen_; next != *count; ++next) Forget((*log)[next % kKept]);
  }
  changes_seen_ = count.value_or(changes_seen_);
}

void RemoteCodeMap::Forget(AddressRange range) {
  const auto forget_addresses = [this](AddressRange within) {
    auto next = fetched_.lower_bound(within.start);
    while (next != fetched_.end() && within.Contains(next->first)) next = fetched_.erase(next);
  };
  forget_addresses(range);
  for (CopiedByStart& layer : copied_) {
    for (auto next = FirstEndingAbove(layer, range.start);
         next != layer.end() && next->first < range.end(); next = layer.erase(next)) {
      forget_addresses({next->first, next->second.size});
      (void)copy_.Remove(next->second.id);
    }
  }
}

bool RemoteCodeMap::Fetch(Address address) {
  const std::optional<Address> original = FetchFromEachLayer(address);
  return original && (*original == Address() || FetchFromEachLayer(*original));
}

// Returns the address that an alias leads to, or zero. Returns nothing on failure.
std::optional<Address> RemoteCodeMap::FetchFromEachLayer(Address address) {
  if (const auto known = fetched_.find(address); known != fetched_.end()) return known->second;
  Address original;
  for (const Layer layer : kVmLayers) {
    CopiedByStart& copied = copied_[Raw(layer)];
    auto holder = FirstEndingAbove(copied, address);
    if (holder == copied.end() || holder->first > address) {
      Lookup found = LookUpSoundly(layer, address);
      if (!found.is_readable) return std::nullopt;
      if (!found.region) continue;
      const AddressRange range = found.region->region.range;
      const Address alias_of = found.region->alias_of;
      const Result<RegionId> id = std::move(*found.region).AddTo(copy_);
      if (!id.ok()) return std::nullopt;
      // What it has evicted has a change in the log, which will take both away.
      holder = copied.insert_or_assign(range.start, Copied{range.size, id.value(), alias_of}).first;
    }
    if (holder->second.alias_of != Address())
      original = holder->second.alias_of + (address - holder->first);
  }
  return fetched_[address] = original;
}

// A busy JIT may change its map during every lookup. But ids are never reused, so if the next
// lookup finds the same region, it was there all the while that the first was reading it.
RemoteCodeMap::Lookup RemoteCodeMap::LookUpSoundly(Layer layer, Address address) const {
  constexpr int kMostTries = 5;
  const auto place_of = [](const Lookup& found) {
    return found.region ? std::pair(found.region->id, found.region->region.range)
                        : std::pair(RegionId::kNone, AddressRange());
  };
  Lookup previous;
  for (int tries = 0; tries < kMostTries; ++tries) {
    const std::optional<uint64_t> count = ReadChangeCount();
    Lookup found = LookUp(layer, address);
    if (!count) break;
    if (count == ReadChangeCount()) return found;
    if (previous.is_readable && found.is_readable && place_of(previous) == place_of(found))
      return previous;
    previous = std::move(found);
  }
  return {};
}

RemoteCodeMap::Lookup RemoteCodeMap::LookUp(Layer layer, Address address) const {
  constexpr int kTallestTree = 16;
  const auto root_pointer = ReadValue<Address>(
      process_, published_ + offsetof(PublishedCodeMap, roots) + Raw(layer) * sizeof(Address));
  std::optional<Address> next = ReadValue<Address>(process_, root_pointer.value_or(Address()));
  if (next == Address()) return {.is_readable = true};

  for (int depth = 0; next && depth < kTallestTree; ++depth) {
    const auto node = ReadValue<PublishedNode>(process_, *next);
    if (!node || node->count == 0 || node->count > PublishedNode::kMaxEntries) break;
    const auto rank = static_cast<size_t>(std::ranges::count_if(
        std::span(node->keys).first(node->count), [&](Address key) { return key <= address; }));
    if (rank == 0) return {.is_readable = true};
    next = node->targets[rank - 1].address;
    if (node->is_leaf == 0) continue;

    const Address start = node->keys[rank - 1];
    const auto facts = ReadValue<PublishedRegion>(process_, *next);
    if (!facts || facts->layer != Raw(layer)) break;
    if (address - start >= facts->size) return {.is_readable = true};
    std::optional<ForeignRegion> region = ReadRegion(process_, *next, start);
    if (!region || region->layer != layer) break;
    return {true, std::move(region)};
  }
  return {};
}

}  // namespace vmp::internal
