#include "codemap/internal/registry.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "codemap/internal/out_of_memory.h"

namespace vmp::internal {
namespace {

constexpr size_t kMaxOffset = std::numeric_limits<uint32_t>::max();

Status CheckRange(AddressRange range) {
  if (range.size == 0) return InvalidArgument("its size is zero");
  if (range.start == Address()) return InvalidArgument("it starts at address zero");
  if (range.end() < range.start) return InvalidArgument("it runs past the end of memory");
  return {};
}

Status CheckRegion(const Region& region, bool has_offsets, const TableData* rules) {
  if (Status range = CheckRange(region.range); !range.ok()) return range;
  if (has_offsets && region.range.size > kMaxOffset)
    return InvalidArgument("it is 4 GiB or larger");
  if (region.tier > Tier::kJit) return InvalidArgument("its tier is unknown");
  if (rules != nullptr) {
    if (region.tier == Tier::kInterpreted) return InvalidArgument("bytecode has no unwind rules");
    // A closing gap may start right at the end.
    const size_t last_start = Raw(rules->starts.back());
    if (last_start + (rules->rules.back().exists() ? 1 : 0) > region.range.size) {
      return InvalidArgument("the unwind row at offset " + ToHex(last_start) + " is past the end");
    }
  }
  return SourceMap::Check(region);
}

Error About(std::string_view name, size_t size, const Error& problem) {
  constexpr size_t kMostShown = 200;
  return {problem.code, "region '" + std::string(name.substr(0, kMostShown)) + "' of " +
                            std::to_string(size) + " bytes: " + problem.message};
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

void* RegionRecord::operator new(size_t size, std::string_view packed_source) {
  auto* bytes = static_cast<char*>(::operator new(size + packed_source.size()));
  std::ranges::copy(packed_source, bytes + size);
  return bytes;
}

Registry::Registry()
    : mutex_(ForkSafeMutex::Rank::kCodeMap, [this] { epochs_.DropPinsOfOtherThreads(); }) {}

Registry::~Registry() {
  unlinked_.clear();
  by_id_.clear_and_dispose(std::default_delete<RegionRecord>());
}

Match Registry::Find(Address address) const {
  Match match;
  for (size_t layer = 0; layer < trees_.size();) {
    const auto [start, region] = trees_[layer++].Floor(address);
    if (region == nullptr || address - start >= region->size) continue;
    if (region->alias_of == Address()) {
      Supplement(match, *region, address - start);
      if (match.table != nullptr && match.region->names_code) break;
    } else if (!match.is_through_alias) {
      match.is_through_alias = true;
      address = region->alias_of + (address - start);
      layer = 0;
    }
  }
  return match;
}

CodeFacts Registry::FindAndCache(Address address) const {
  const LookupCache::Version version = cache_.VersionAt(address);
  const Match match = Find(address);
  CodeFacts facts;
  if (const RegionRecord* region = match.region) {
    facts.location = {region->id, match.offset};
    facts.is_bytecode = region->tier == Tier::kInterpreted;
    facts.is_compiled_script = region->tier == Tier::kBaseline || region->tier == Tier::kOptimized;
    facts.replaces_interpreted_frame = region->replaces_interpreted_frame;
  }
  if (match.table != nullptr && !facts.is_bytecode) facts.rule = match.table->Bind(match.rule);
  // A change to an alias's original does not raise the alias's version.
  if (!match.is_through_alias) cache_.Store(address, version, facts);
  return facts;
}

Result<RegionId> Registry::Add(Layer layer, Region region, Address alias_of) {
  const bool has_offsets = layer != Layer::kArena && alias_of == Address();
  if (Status valid = CheckRegion(region, has_offsets, region.rules.data_.get()); !valid.ok())
    return About(region.function.name, region.range.size, valid.error());

  std::unique_ptr<RegionRecord> record(new (SourceMap::Pack(region)) RegionRecord);
  record->size = region.range.size;
  record->alias_of = alias_of;
  record->layer = layer;
  record->tier = region.tier;
  record->names_code =
      layer == Layer::kOverride ? !region.function.name.empty() : layer != Layer::kEhFrame;
  record->replaces_interpreted_frame = region.replaces_interpreted_frame;
  record->start = region.range.start;
  if (!region.inlined_calls.empty())
    record->inlined_calls =
        std::make_unique<std::vector<InlinedCall>>(std::move(region.inlined_calls));

  const std::lock_guard lock(mutex_);
  auto& [file, regions_in_file] = *files_.try_emplace(std::move(region.function.file), 0).first;
  record->file = &file;
  ++regions_in_file;
  if (region.rules.data_) {
    auto& [table, users] = *tables_.try_emplace(std::move(region.rules.data_), 0).first;
    record->rules = table.get();
    ++users;
  }
  record->id = last_id_ = RegionId{Raw(last_id_) + 1};
  Place(*record, region.range.start);
  by_id_.push_back(*record.release());
  if (watcher_) SkipIfOutOfMemory([&] { watcher_(*by_id_.rbegin()); });
  return last_id_;
}

Status Registry::Move(RegionId id, Address new_start) {
  const std::lock_guard lock(mutex_);
  RegionRecord* record = FindRegistered(id);
  if (record == nullptr) return NotRegistered(id);
  if (Status valid = CheckRange({new_start, record->size}); !valid.ok()) {
    return About(record->source().name(), record->size, valid.error());
  }
  TreeOf(*record).Erase(record->start);
  Place(*record, new_start);
  if (watcher_) SkipIfOutOfMemory([&] { watcher_(*record); });
  return {};
}

Status Registry::Remove(RegionId id) {
  const std::lock_guard lock(mutex_);
  RegionRecord* record = FindRegistered(id);
  if (record == nullptr) return NotRegistered(id);
  TreeOf(*record).PublishWith({record->start, nullptr}, epochs_.current());
  RecordList removed;
  removed.push_back(*record);
  EndChange(removed);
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
  return LocationDescription{record->tier, record->source().Expand(location.offset)};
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
  tree.PublishWith({start, &record}, epochs_.current());
  if (record.start != start) cache_.Forget({std::exchange(record.start, start), record.size});
  cache_.Forget({start, record.size});
  EndChange(evicted);
}

void Registry::EndChange(RecordList& unlinked) {
  for (RegionRecord& record : unlinked) {
    cache_.Forget({record.start, record.size});
    record.unlinked_in = epochs_.current();
  }
  epochs_.Advance();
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
  if (const auto file = files_.find(*record->file); --file->second == 0) files_.erase(file);
  by_id_.erase_and_dispose(by_id_.iterator_to(*record), std::default_delete<RegionRecord>());
}

}  // namespace vmp::internal
