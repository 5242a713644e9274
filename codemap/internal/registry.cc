#include "codemap/internal/registry.h"

#include <algorithm>
#include <limits>
#include <utility>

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

}  // namespace

void* RegionRecord::operator new(size_t size, std::string_view packed_source) {
  auto* bytes = static_cast<char*>(::operator new(size + packed_source.size()));
  std::ranges::copy(packed_source, bytes + size);
  return bytes;
}

// Not inlined, since GCC would then take the global delete for a mismatch with the new above.
// NOLINTNEXTLINE(misc-new-delete-overloads)
[[gnu::noinline]] void RegionRecord::operator delete(void* record) { ::operator delete(record); }

Registry::Registry()
    : mutex_(ForkAwareMutex::Holders::kQuick, [this](bool was_held) { RepairChild(was_held); }) {
  std::ranges::transform(trees_, published_.roots.begin(), &RangeTree::root_pointer);
}

Registry::~Registry() {
  unlinked_.clear();
  by_id_.clear_and_dispose(std::default_delete<RegionRecord>());
}

Result<RegionId> Registry::Add(Layer layer, Region region, Address alias_of) {
  return Insert(layer, std::move(region), alias_of, nullptr);
}

Result<RegionId> Registry::AddPending(Layer layer, Region region,
                                      std::shared_ptr<const RuleSource> source) {
  region.rules = {};
  return Insert(layer, std::move(region), {}, std::make_unique<PendingRules>(std::move(source)));
}

// The cache needs no flush, since it never holds the fact that a rule is pending.
Status Registry::AttachRules(RegionId id, RulePart part) {
  const WriterLock lock(mutex_);
  const auto record = by_id_.find(id);
  if (record == by_id_.end()) return NotRegistered(id);
  if (record->pending == nullptr) return InvalidArgument("the region's rules are not pending");
  if (part.size == 0 || part.size > record->size || Raw(part.start) > record->size - part.size)
    return InvalidArgument("the rules are for code outside the region");
  const TableData* table = part.rules.data_.get();
  record->pending->Attach({{}, std::move(part), table}, epochs_);
  return {};
}

Result<RegionId> Registry::Insert(Layer layer, Region region, Address alias_of,
                                  std::unique_ptr<PendingRules> pending) {
  const bool has_offsets = layer != Layer::kArena && alias_of == Address();
  if (Status valid = CheckRegion(region, has_offsets, region.rules.data_.get()); !valid.ok())
    return About(region.function.name, region.range.size, valid.error());

  const std::string source = SourceMap::Pack(region);
  if (source.size() > kMaxOffset) {
    return About(region.function.name, region.range.size,
                 InvalidArgument("its positions and inlined calls take 4 GiB or more"));
  }
  std::unique_ptr<RegionRecord> record(new (source) RegionRecord);
  record->packed_source = reinterpret_cast<const char*>(record.get() + 1);
  record->source_size = static_cast<uint32_t>(source.size());
  record->size = region.range.size;
  record->alias_of = alias_of;
  record->layer = layer;
  record->tier = region.tier;
  record->names_code =
      layer == Layer::kOverride ? !region.function.name.empty() : layer != Layer::kEhFrame;
  record->replaces_interpreted_frame = region.replaces_interpreted_frame;
  record->pending = std::move(pending);
  record->start = region.range.start;

  WriterLock lock(mutex_);
  auto& [name, file] = *files_.try_emplace(std::move(region.function.file)).first;
  file = {BytesOfArray(name), file.users + 1};
  record->file = &file.name;
  if (region.rules.data_) {
    auto& [table, users] = *tables_.try_emplace(std::move(region.rules.data_), 0).first;
    record->rules = table.get();
    ++users;
  }
  record->id = last_id_ = RegionId{Raw(last_id_) + 1};
  Place(*record, region.range.start);
  RegionRecord& added = *record.release();
  const RegionId id = added.id;
  by_id_.push_back(added);
  YoungSlotOf(id) = &added;
  if (observer_ != nullptr) observer_(*this, Change::kAdded, added);
  lock.guard.unlock();

  TellWatcher(layer, region.range);
  return id;
}

Status Registry::Move(RegionId id, Address new_start) {
  WriterLock lock(mutex_);
  RegionRecord* record = FindRegistered(id);
  if (record == nullptr) return NotRegistered(id);
  if (Status valid = CheckRange({new_start, record->size}); !valid.ok()) {
    return About(record->source().name(), record->size, valid.error());
  }
  const Layer layer = record->layer;
  const AddressRange old_range{record->start, record->size};
  TreeOf(*record).Erase(record->start);
  Place(*record, new_start);
  if (observer_ != nullptr) observer_(*this, Change::kMoved, *record);
  lock.guard.unlock();

  TellWatcher(layer, old_range);
  TellWatcher(layer, {new_start, old_range.size});
  return {};
}

Status Registry::Remove(RegionId id) {
  WriterLock lock(mutex_);
  RegionRecord* record = FindRegistered(id);
  if (record == nullptr) return NotRegistered(id);
  const Layer layer = record->layer;
  const AddressRange range{record->start, record->size};
  TreeOf(*record).PublishWith({record->start, nullptr}, epochs_.current());
  RecordList removed;
  removed.push_back(*record);
  EndChange(removed);
  lock.guard.unlock();

  TellWatcher(layer, range);
  return {};
}

void Registry::TellWatcher(Layer layer, AddressRange changed) const {
  const Watcher watcher = watcher_.load();
  if (watcher != nullptr && (layer == Layer::kRegion || layer == Layer::kArena)) watcher(changed);
}

std::optional<Registry::CopiedRegion> Registry::Copy(RegionId id) {
  const WriterLock lock(mutex_);
  const RegionRecord* record = FindRegistered(id);
  if (record == nullptr) return std::nullopt;
  const std::string_view packed(record->packed_source, record->source_size);
  Region region = SourceMap::Unpack(packed, record->source().file()).value_or(Region());
  region.range = {record->start, record->size};
  region.tier = record->tier;
  if (record->rules != nullptr) {
    // A table that RepairChild has abandoned is never freed, and so needs no owner.
    const ByContents::Table owner =
        id > last_id_before_repair_ ? tables_.find(record->rules)->first : nullptr;
    region.rules.data_ = ByContents::Table(owner, record->rules);
  }
  return CopiedRegion{std::move(region), record->alias_of};
}

std::optional<AddressRange> Registry::RangeOf(RegionId id) {
  const WriterLock lock(mutex_);
  const RegionRecord* record = FindRegistered(id);
  if (record == nullptr) return std::nullopt;
  return AddressRange{record->start, record->size};
}

std::optional<LocationDescription> Registry::Describe(CodeLocation location) {
  const WriterLock lock(mutex_);
  const auto record = by_id_.find(location.region);
  if (record == by_id_.end()) return std::nullopt;
  return LocationDescription{record->tier, record->source().Expand(location.offset)};
}

std::vector<RegionId> Registry::List(Layer layer) {
  const WriterLock lock(mutex_);
  std::vector<RegionId> ids;
  for (const RegionRecord& record : by_id_) {
    if (record.layer == layer && record.unlinked_in == Epoch::kNone) ids.push_back(record.id);
  }
  return ids;
}

std::vector<RegionId> Registry::Overlapping(Layer layer, AddressRange range) {
  const WriterLock lock(mutex_);
  std::vector<RegionId> ids;
  for (Address end = range.end();;) {
    const auto last = PlacedRegion::Of(trees_[Raw(layer)].DraftFloor(end - 1));
    if (last.region == nullptr || last.start + last.size() <= range.start) return ids;
    ids.push_back(last.region->id);
    end = last.start;
  }
}

void Registry::SetObserver(Observer observer) {
  const WriterLock lock(mutex_);
  observer_ = observer;
}

size_t Registry::distinct_table_count() {
  const WriterLock lock(mutex_);
  return tables_.size();
}

void Registry::AddHold(NameHold& hold) {
  const WriterLock lock(mutex_);
  history_.Enable();
  holds_.push_back(hold);
}

void Registry::AdvanceHold(NameHold& hold, Epoch to) {
  const WriterLock lock(mutex_);
  // RepairChild may have dropped it.
  if (std::ranges::none_of(holds_, [&hold](const NameHold& other) { return &other == &hold; }))
    holds_.push_back(hold);
  hold.from = std::max(hold.from, to);
  Reclaim();
}

void Registry::RemoveHold(NameHold& hold) {
  const WriterLock lock(mutex_);
  // RepairChild may have dropped it already.
  holds_.remove_if([&hold](const NameHold& other) { return &other == &hold; });
  Reclaim();
}

RegionRecord* Registry::FindRegistered(RegionId id) {
  RegionRecord* record = YoungSlotOf(id);
  if (record == nullptr || record->id != id) {
    const auto found = by_id_.find(id);
    record = found != by_id_.end() ? &*found : nullptr;
  }
  return record != nullptr && record->unlinked_in == Epoch::kNone ? record : nullptr;
}

// Evicts whatever is in the way, and publishes that and the placement as one change.
void Registry::Place(RegionRecord& record, Address start) {
  RangeTree& tree = TreeOf(record);
  RecordList evicted;
  for (;;) {
    const auto last = PlacedRegion::Of(tree.DraftFloor(start + record.size - 1));
    if (last.region == nullptr || last.start + last.size() <= start) break;
    tree.Erase(last.start);
    evicted.push_back(*last.region);
  }
  tree.PublishWith({start, &record, RegionSummary(record).word()}, epochs_.current());
  if (record.start != start) Vacate(record);
  if (record.start != start || record.placed_in == Epoch::kNone)
    record.placed_in = epochs_.current();
  record.start = start;
  Invalidate({start, record.size});
  EndChange(evicted);
}

// Tells those who keep the results of lookups: the cache, and readers in other processes.
void Registry::Invalidate(AddressRange range) {
  cache_.Forget(range);
  published_.LogChange(range);
}

// Call this once the tree no longer has the record at `record.start`.
void Registry::Vacate(RegionRecord& record) {
  Invalidate({record.start, record.size});
  history_.NoteDeparture(record, epochs_.current());
}

void Registry::EndChange(RecordList& unlinked) {
  for (RegionRecord& record : unlinked) {
    Vacate(record);
    record.unlinked_in = epochs_.current();
    if (observer_ != nullptr) observer_(*this, Change::kRemoved, record);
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
  if (record->id > last_id_before_repair_) {
    if (record->rules != nullptr) {
      const auto table = tables_.find(record->rules);
      if (--table->second == 0) tables_.erase(table);
    }
    if (const auto file = files_.find(record->source().file()); --file->second.users == 0)
      files_.erase(file);
  }
  if (YoungSlotOf(record->id) == record) YoungSlotOf(record->id) = nullptr;
  by_id_.erase_and_dispose(by_id_.iterator_to(*record), std::default_delete<RegionRecord>());
}

// The published trees are whole at every instruction, as they must be for readers. So the rest is
// built again from them, and the child has each region that was registered at the fork.
void Registry::RepairChild(bool was_being_changed) {
  epochs_.DropPinsOfOtherThreads();
  if (!was_being_changed) return;
  Abandon(by_id_);
  young_ = {};
  Abandon(unlinked_);
  Abandon(holds_);
  Abandon(history_);
  Abandon(tables_);
  Abandon(files_);
  last_id_before_repair_ = last_id_;
  for (RangeTree& tree : trees_) {
    tree.AbandonDraft();
    for (auto next = PlacedRegion::Of(tree.Floor(Address(UINTPTR_MAX))); next.region != nullptr;
         next = PlacedRegion::Of(tree.Floor(next.start - 1))) {
      RegionRecord& record = *next.region;
      Abandon<RegionRecord::IdHook>(record);
      Abandon<RegionRecord::ListHook>(record);
      record.start = next.start;
      if (record.pending != nullptr) record.pending->AbandonDraft();
      by_id_.insert(record);
    }
  }
  Invalidate({Address(), UINTPTR_MAX});
  epochs_.Advance();
}

}  // namespace vmp::internal
