#pragma once

#include <array>
#include <atomic>
#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <boost/intrusive/slist.hpp>
#include <memory>
#include <optional>
#include <unordered_map>

#include "codemap/code_map.h"
#include "codemap/internal/activity.h"
#include "codemap/internal/lookup_cache.h"
#include "codemap/internal/region_history.h"
#include "codemap/internal/region_record.h"
#include "codemap/os/fork.h"

namespace vmp::internal {

// What a lookup found. The pointers are good for as long as the reader's pin.
struct Match {
  const RegionRecord* region = nullptr;
  CodeOffset offset{};
  const TableData* table = nullptr;  // Null unless there is a rule.
  PackedRule rule;
  bool is_through_alias = false;
  // If this is set, the address is in a region whose rule there is pending. `table` and `rule` then
  // come from a lower layer, and apply only if that region turns out to have no rule.
  const RegionRecord* pending = nullptr;
  CodeOffset pending_offset{};

  // Async-signal-safe.
  CodeFacts Facts() const;
};

// Holds back the freeing of regions that were unlinked in or after an epoch.
struct NameHold
    : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
  // For the child of a fork, which may not take the registry's mutex.
  void HoldNothing() { from = Epoch{UINT64_MAX}; }

  Epoch from = Epoch::kFirst;
};

// The implementation of CodeMap.
//
// Invariant: a record is in `by_id_` from its publication until it is freed, and in exactly one of
// its layer's tree and `unlinked_`. It is freed once no pin and no hold is as old as its unlinking.
// Readers touch only `epochs_`, `cache_`, the published trees and what those point at; `mutex_`
// guards the rest.
class Registry {
 public:
  Registry();
  ~Registry();

  // Async-signal-safe. The lookups need a pin.
  Epochs& epochs() { return epochs_; }
  // Says when a sample was taken, for FindAndImport.
  Epoch current_epoch() const { return epochs_.current(); }
  Match Find(Address address) const;
  // Gives only the place that Find would, and most often without reading the region's record.
  std::optional<CodeLocation> Locate(Address address) const;
  LookupCache::View cache() const { return cache_.view(); }
  [[gnu::always_inline]] void FindFacts(Address address, CodeFacts& facts) const {
    if (!cache().Find(address, facts)) facts = FindAndCache(address);
  }
  // Finds the rule at an address, and reads it from its source if it is pending.
  bool ReadRule(Address address, LooseRule& out) const;

  // Looks an address up as it was at an earlier sample, and imports its rules if they are pending.
  // The caller has a pin, and a NameHold that is as old as the sample. This takes the lock, and may
  // parse unwind data, though never both at once.
  Match FindAndImport(Address address, SampleMoment sample);

  Result<RegionId> Add(Layer layer, Region region, Address alias_of = {});
  // Adds a region whose rules will come from `source`, in place of `region.rules`.
  Result<RegionId> AddPending(Layer layer, Region region, std::shared_ptr<const RuleSource> source);
  // Gives a pending region some of its rules. It may be removed already, if it is still held.
  Status AttachRules(RegionId id, RulePart part);
  Status Move(RegionId id, Address new_start);
  Status Remove(RegionId id);
  std::optional<AddressRange> RangeOf(RegionId id);
  std::optional<LocationDescription> Describe(CodeLocation location);
  // The registered regions of one layer, oldest first.
  std::vector<RegionId> List(Layer layer);
  // The regions that adding one there would evict.
  std::vector<RegionId> Overlapping(Layer layer, AddressRange range);
  size_t distinct_table_count();

  // Gives nothing unless the region is registered.
  struct CopiedRegion {
    Region region;
    Address alias_of;  // Zero unless it is an alias.
  };
  std::optional<CopiedRegion> Copy(RegionId id);

  // The watcher is told of each range in which a region or an arena has come or gone. It is called
  // by the thread that made the change, before that change returns, and with the lock released. So
  // calls may overlap or come out of order, and it has to ask what is there now. Null ends the
  // watch.
  using Watcher = void (*)(AddressRange changed) noexcept;
  void SetWatcher(Watcher watcher) { watcher_ = watcher; }

  // For a reader in another process.
  const PublishedCodeMap& published() const { return published_; }
  // Lets that reader keep a copy of the map instead. The observer is called, under the lock, with
  // each later change, and may not call the registry.
  enum class Change : uint8_t { kAdded, kMoved, kRemoved };
  using Observer = void (*)(const Registry& registry, Change change, const RegionRecord& record);
  void SetObserver(Observer observer);

  void AddHold(NameHold& hold);
  void AdvanceHold(NameHold& hold, Epoch to);
  void RemoveHold(NameHold& hold);

 private:
  struct IdOf {
    using type = RegionId;
    RegionId operator()(const RegionRecord& record) const { return record.id; }
  };
  struct ByContents {
    using Table = std::shared_ptr<const TableData>;
    using is_transparent = void;
    size_t operator()(const auto& table) const { return table->hash; }
    bool operator()(const auto& a, const auto& b) const { return &*a == &*b || *a == *b; }
  };
  struct TextHash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  struct SharedFile {
    AddressRange name;
    size_t users = 0;
  };
  struct WriterLock {
    explicit WriterLock(ForkAwareMutex& mutex) : guard(mutex) {}

    ScopedActivity activity;
    std::unique_lock<ForkAwareMutex> guard;
  };
  using RecordList = boost::intrusive::slist<RegionRecord, boost::intrusive::cache_last<true>>;

  CodeFacts FindAndCache(Address address) const;
  Match FindAsItWas(Address address, SampleMoment sample);
  Result<RegionId> Insert(Layer layer, Region region, Address alias_of,
                          std::unique_ptr<PendingRules> pending);
  RangeTree& TreeOf(const RegionRecord& record) { return trees_[Raw(record.layer)]; }
  RegionRecord*& YoungSlotOf(RegionId id) { return young_[Raw(id) % young_.size()]; }
  RegionRecord* FindRegistered(RegionId id);
  void Place(RegionRecord& record, Address start);
  void Invalidate(AddressRange range);
  void TellWatcher(Layer layer, AddressRange changed) const;
  void Vacate(RegionRecord& record);
  void EndChange(RecordList& unlinked);
  void Reclaim();
  void Free(RegionRecord* record);
  void RepairChild(bool was_being_changed);

  Epochs epochs_;
  mutable LookupCache cache_;
  std::array<RangeTree, kLayerCount> trees_;

  RegionId last_id_ = RegionId::kNone;
  boost::intrusive::set<RegionRecord, boost::intrusive::key_of_value<IdOf>> by_id_;
  // The newest records in `by_id_`, or null. Young code is the likeliest to move or die, and lies
  // deepest in that tree.
  std::array<RegionRecord*, 256> young_{};
  RecordList unlinked_;  // In ascending order of epoch.
  boost::intrusive::list<NameHold> holds_;
  RegionHistory history_;
  // One copy of each table, with the number of records that use it.
  std::unordered_map<ByContents::Table, size_t, ByContents, ByContents> tables_;
  // One copy of each file name, with the same count.
  std::unordered_map<std::string, SharedFile, TextHash, std::equal_to<>> files_;
  // The records up to this one use tables and names that RepairChild has abandoned.
  RegionId last_id_before_repair_ = RegionId::kNone;
  PublishedCodeMap published_;
  std::atomic<Watcher> watcher_{nullptr};
  Observer observer_ = nullptr;
  ForkAwareMutex mutex_;
};

// Lets the walker and the native-module loader past CodeMap's public face.
struct CodeMapAccess {
  static Registry& Of(const CodeMap& map) { return *map.registry_; }
  static Registry& Of(const CodeMap::Reader& reader) { return reader.registry_; }
};

}  // namespace vmp::internal
