#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <boost/intrusive/slist.hpp>
#include <memory>
#include <optional>
#include <unordered_map>

#include "codemap/code_map.h"
#include "codemap/internal/epochs.h"
#include "codemap/internal/lookup_cache.h"
#include "codemap/internal/process.h"
#include "codemap/internal/range_tree.h"
#include "codemap/internal/source_map.h"
#include "codemap/internal/table_data.h"

namespace vmp::internal {

// In order of precedence.
enum class Layer : uint8_t {
  kOverride,
  kRegion,
  kNative,
  kEhFrame,  // Rules from __register_frame, which come with no names.
  kListed,   // From a perf map or a jitdump.
  kArena,
};

// Its packed source map follows it in memory.
struct RegionRecord : boost::intrusive::set_base_hook<boost::intrusive::optimize_size<true>>,
                      boost::intrusive::slist_base_hook<> {
  static void* operator new(size_t size, std::string_view packed_source);
  static void operator delete(void* record) { ::operator delete(record); }  // NOLINT(*-overloads)

  SourceMap source() const {
    return {reinterpret_cast<const char*>(this + 1), *file,
            inlined_calls ? std::span(*inlined_calls) : std::span<InlinedCall>()};
  }

  // Never changed after publication, so readers may use them.
  RegionId id = RegionId::kNone;
  size_t size = 0;
  const TableData* rules = nullptr;
  Address alias_of;  // Zero unless the record is an alias.
  Layer layer = Layer::kRegion;
  Tier tier = Tier::kNative;
  bool names_code = true;
  bool replaces_interpreted_frame = false;

  // For writers alone. Readers take the start from the tree that they are reading.
  Address start;
  Epoch unlinked_in = Epoch::kNone;
  const std::string* file = nullptr;
  std::unique_ptr<std::vector<InlinedCall>> inlined_calls;
};

// What a lookup found. The pointers are good for as long as the reader's pin.
struct Match {
  const RegionRecord* region = nullptr;
  CodeOffset offset{};
  const TableData* table = nullptr;  // Null unless there is a rule.
  PackedRule rule;
  bool is_through_alias = false;
};

// Holds back the freeing of regions that were unlinked in or after an epoch.
struct NameHold : boost::intrusive::list_base_hook<> {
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
  Match Find(Address address) const;
  LookupCache::View cache() const { return cache_.view(); }
  void FindFacts(Address address, CodeFacts& facts) const {
    if (!cache().Find(address, facts)) facts = FindAndCache(address);
  }

  Result<RegionId> Add(Layer layer, Region region, Address alias_of = {});
  Status Move(RegionId id, Address new_start);
  Status Remove(RegionId id);
  std::optional<AddressRange> RangeOf(RegionId id);
  std::optional<LocationDescription> Describe(CodeLocation location);
  // The registered regions of one layer, oldest first.
  std::vector<RegionId> List(Layer layer);
  // The regions that adding one there would evict.
  std::vector<RegionId> Overlapping(Layer layer, AddressRange range);
  size_t distinct_table_count();

  // It is called, under the lock, for each region that is there now, and then for each that is
  // added or moved. It may not call the registry. An empty one ends the watch.
  using Watcher = std::function<void(const RegionRecord&)>;
  void SetWatcher(Watcher watcher);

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
  using RecordList = boost::intrusive::slist<RegionRecord, boost::intrusive::cache_last<true>>;

  CodeFacts FindAndCache(Address address) const;
  RangeTree& TreeOf(const RegionRecord& record) { return trees_[Raw(record.layer)]; }
  RegionRecord* FindRegistered(RegionId id);
  void Place(RegionRecord& record, Address start);
  void EndChange(RecordList& unlinked);
  void Reclaim();
  void Free(RegionRecord* record);

  Epochs epochs_;
  mutable LookupCache cache_;
  std::array<RangeTree, Raw(Layer::kArena) + 1> trees_;

  RegionId last_id_ = RegionId::kNone;
  boost::intrusive::set<RegionRecord, boost::intrusive::key_of_value<IdOf>> by_id_;
  RecordList unlinked_;  // In ascending order of epoch.
  boost::intrusive::list<NameHold> holds_;
  // One copy of each table, with the number of records that use it.
  std::unordered_map<ByContents::Table, size_t, ByContents, ByContents> tables_;
  std::unordered_map<std::string, size_t> files_;  // Likewise.
  Watcher watcher_;
  ForkSafeMutex mutex_;
};

// Lets the walker and the native-module loader past CodeMap's public face.
struct CodeMapAccess {
  static Registry& Of(const CodeMap& map) { return *map.registry_; }
  static const Registry& Of(const CodeMap::Reader& reader) { return reader.registry_; }
};

}  // namespace vmp::internal
