#include "codemap/internal/registry.h"

#include <algorithm>
#include <limits>

namespace vmp::internal {
namespace {

constexpr size_t kMaxOffset = std::numeric_limits<uint32_t>::max();

Status CheckRange(AddressRange range) {
  if (range.size == 0) return InvalidArgument("its size is zero");
  if (range.start == Address()) return InvalidArgument("it starts at address zero");
  if (range.end() < range.start) return InvalidArgument("it runs past the end of memory");
  return {};
}

Status CheckRecord(const RegionRecord& record, const TableData* rules) {
  if (Status range = CheckRange({record.start, record.size}); !range.ok()) return range;
  const bool has_offsets = record.layer != Layer::kArena && record.alias_of == Address();
  if (has_offsets && record.size > kMaxOffset) return InvalidArgument("it is 4 GiB or larger");
  if (record.tier > Tier::kJit) return InvalidArgument("its tier is unknown");
  if (rules != nullptr) {
    if (record.tier == Tier::kInterpreted) return InvalidArgument("bytecode has no unwind rules");
    // A closing gap may start right at the end.
    const size_t last_start = Raw(rules->starts.back());
    if (last_start + (rules->rules.back().exists() ? 1 : 0) > record.size) {
      return InvalidArgument("the unwind row at offset " + ToHex(last_start) + " is past the end");
    }
  }
  return record.source.Check(record.size);
}

Error About(const RegionRecord& record, const Error& problem) {
  return {problem.code, "region '" + record.source.function.name + "' of " +
                            std::to_string(record.size) + " bytes: " + problem.message};
}

Error NotRegistered(RegionId id) {
  return {ErrorCode::kNotFound, "region " + std::to_string(Raw(id)) + " is not registered"};
}

// Fills in what `match` still lacks from a region that covers the address.
void Supplement(Match& match, const RegionRecord& region, size_t distance) {
  const auto offset = static_cast<CodeOffset>(std::min(distance, kMaxOffset));
  if (match.region == nullptr || !match.region->names_code) {
    match.region = &region;
    match.offset = offset;
  }
  if (match.table == nullptr && region.rules != nullptr) {
    match.rule = region.rules->Find(offset);
    if (match.rule.exists()) match.table = region.rules;
  }
}

}  // namespace

Registry::Registry()
    : mutex_(ForkSafeMutex::Rank::kCodeMap, [this] { epochs_.DropPinsOfOtherThreads(); }) {}

Registry::~Registry() {
  unlinked_.clear();
  by_id_.clear_and_dispose(std::default_delete<RegionRecord>());
}

Match Registry::Find(Address address) const {
  Match match;
  bool followed_alias = false;
  for (size_t layer = 0; layer < trees_.size();) {
    const auto [start, region] = trees_[layer++].Floor(address);
    if (region == nullptr || address - start >= region->size) continue;
    if (region->alias_of == Address()) {
      Supplement(match, *region, address - start);
      if (match.table != nullptr && match.region->names_code) break;
    } else if (!followed_alias) {
      followed_alias = true;
      address = region->alias_of + (address - start);
      layer = 0;
    }
  }
  return match;
}

Result<RegionId> Registry::Add(Layer layer, Region region, Address alias_of) {
  auto record = std::make_unique<RegionRecord>();
  record->size = region.range.size;
  record->alias_of = alias_of;
  record->layer = layer;
  record->tier = region.tier;
  record->names_code =
      layer == Layer::kOverride ? !region.function.name.empty() : layer != Layer::kEhFrame;
  record->replaces_interpreted_frame = region.replaces_interpreted_frame;
  record->start = region.range.start;
  record->source = {std::move(region.function), std::move(region.positions),
                    std::move(region.inlined_calls)};
  if (Status valid = CheckRecord(*record, region.rules.data_.get()); !valid.ok()) {
    return About(*record, valid.error());
  }

  const std::lock_guard lock(mutex_);
  if (region.rules.data_) {
    auto& [table, users] = *tables_.try_emplace(std::move(region.rules.data_), 0).first;
    record->rules = table.get();
    ++users;
  }
  record->id = last_id_ = RegionId{Raw(last_id_) + 1};
  Place(*record, region.range.start);
  by_id_.push_back(*record.release());
  return last_id_;
}

Status Registry::Move(RegionId id, Address new_start) {
  const std::lock_guard lock(mutex_);
  RegionRecord* record = FindRegistered(id);
  if (record == nullptr) return NotRegistered(id);
  if (Status valid = CheckRange({new_start, record->size}); !valid.ok()) {
    return About(*record, valid.error());
  }
  TreeOf(*record).Erase(record->start);
  Place(*record, new_start);
  return {};
}

Status Registry::Remove(RegionId id) {
  const std::lock_guard lock(mutex_);
  RegionRecord* record = FindRegistered(id);
  if (record == nullptr) return NotRegistered(id);
  TreeOf(*record).Erase(record->start);
  RecordList removed;
  removed.push_back(*record);
  Publish(TreeOf(*record), removed);
  return {};
}

std::optional<AddressRange> Registry::RangeOf(RegionId id) {
  const std::lock_guard lock(mutex_);
  const RegionRecord* record = FindRegistered(id);
  if (record == nullptr) return std::nullopt;
  return AddressRange{record->start, record->size};
}

std::optional<LocationDescription> Registry::Describe(CodeLocation location) {
  const std::lock_guard lock(mutex_);
  const auto record = by_id_.find(location.region);
  if (record == by_id_.end()) return std::nullopt;
  return LocationDescription{record->tier, record->source.Expand(location.offset)};
}

std::vector<RegionId> Registry::List(Layer layer) {
  const std::lock_guard lock(mutex_);
  std::vector<RegionId> ids;
  for (const RegionRecord& record : by_id_) {
    if (record.layer == layer && record.unlinked_in == Epoch::kNone) ids.push_back(record.id);
  }
  return ids;
}

std::vector<RegionId> Registry::Overlapping(Layer layer, AddressRange range) {
  const std::lock_guard lock(mutex_);
  std::vector<RegionId> ids;
  for (Address end = range.end();;) {
    const RangeTree::Entry last = trees_[Raw(layer)].DraftFloor(end - 1);
    if (last.region == nullptr || last.start + last.region->size <= range.start) return ids;
    ids.push_back(last.region->id);
    end = last.start;
  }
}

void Registry::SetWatcher(Watcher watcher) {
  const std::lock_guard lock(mutex_);
  watcher_ = std::move(watcher);
  for (const RegionRecord& record : by_id_) {
    if (watcher_ && record.unlinked_in == Epoch::kNone) watcher_(record);
  }
}

size_t Registry::distinct_table_count() {
  const std::lock_guard lock(mutex_);
  return tables_.size();
}

void Registry::AddHold(NameHold& hold) {
  const std::lock_guard lock(mutex_);
  holds_.push_back(hold);
}

void Registry::AdvanceHold(NameHold& hold, Epoch to) {
  const std::lock_guard lock(mutex_);
  hold.from = to;
  Reclaim();
}

void Registry::RemoveHold(NameHold& hold) {
  const std::lock_guard lock(mutex_);
  holds_.erase(holds_.iterator_to(hold));
  Reclaim();
}

RegionRecord* Registry::FindRegistered(RegionId id) {
  const auto record = by_id_.find(id);
  return record != by_id_.end() && record->unlinked_in == Epoch::kNone ? &*record : nullptr;
}

// Evicts whatever is in the way, and publishes that and the placement as one change.
void Registry::Place(RegionRecord& record, Address start) {
  RangeTree& tree = TreeOf(record);
  RecordList evicted;
  for (;;) {
    const RangeTree::Entry last = tree.DraftFloor(start + record.size - 1);
    if (last.region == nullptr || last.start + last.region->size <= start) break;
    tree.Erase(last.start);
    evicted.push_back(*last.region);
  }
  tree.Insert({start, &record});
  record.start = start;
  if (watcher_) watcher_(record);
  Publish(tree, evicted);
}

void Registry::Publish(RangeTree& tree, RecordList& unlinked) {
  const Epoch ended = tree.Publish(epochs_);
  for (RegionRecord& record : unlinked) record.unlinked_in = ended;
  unlinked_.splice_after(unlinked_.last(), unlinked);
  Reclaim();
}

void Registry::Reclaim() {
  Epoch oldest = epochs_.OldestPinned();
  for (RangeTree& tree : trees_) tree.Reclaim(oldest);
  for (const NameHold& hold : holds_) oldest = std::min(oldest, hold.from);
  while (!unlinked_.empty() && unlinked_.front().unlinked_in < oldest) {
    unlinked_.pop_front_and_dispose([this](RegionRecord* record) { Free(record); });
  }
}

void Registry::Free(RegionRecord* record) {
  if (record->rules != nullptr) {
    const auto table = tables_.find(record->rules);
    if (--table->second == 0) tables_.erase(table);
  }
  by_id_.erase_and_dispose(by_id_.iterator_to(*record), std::default_delete<RegionRecord>());
}

}  // namespace vmp::internal
