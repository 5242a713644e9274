// The half of Registry that answers what is at an address. registry.cc makes the changes.
#include <algorithm>
#include <optional>

#include "codemap/internal/registry.h"

namespace vmp::internal {
namespace {

// Fills in what `match` still lacks from a region that covers the address.
void Supplement(Match& match, const RegionRecord& region, size_t distance) {
  const auto offset = static_cast<CodeOffset>(std::min<size_t>(distance, UINT32_MAX));
  if (match.region == nullptr || !match.region->names_code) {
    match.region = &region;
    match.offset = offset;
  }
  if (match.table != nullptr) return;

  const TableData* table = region.rules;
  CodeOffset offset_in_table = offset;
  if (table == nullptr && region.pending != nullptr) {
    if (const PendingRules::Attached* attached = region.pending->Find(offset)) {
      table = attached->table;
      offset_in_table = CodeOffset{Raw(offset) - Raw(attached->part.start)};
    } else if (match.pending == nullptr) {
      match.pending = &region;
      match.pending_offset = offset;
    }
  }
  if (table == nullptr) return;
  match.rule = table->Find(offset_in_table);
  if (match.rule.exists()) match.table = table;
}

// Takes the name and the rule from the first layer that has each. `find_in_layer` gives the region
// of a layer that may hold an address.
Match FindThroughLayers(Address address, const auto& find_in_layer) {
  Match match;
  for (size_t layer = 0; layer < kLayerCount;) {
    const PlacedRegion placed = find_in_layer(layer++, address);
    if (!placed.Contains(address)) continue;
    if (placed.region->alias_of == Address()) {
      Supplement(match, *placed.region, address - placed.start);
      if (match.table != nullptr && match.region->names_code) break;
    } else if (!match.is_through_alias) {
      match.is_through_alias = true;
      address = placed.region->alias_of + (address - placed.start);
      layer = 0;
    }
  }
  return match;
}

[[gnu::noinline]] bool UnpackRule(const Match& match, LooseRule& out) {
  if (match.table == nullptr) return false;
  out = {match.table->Unpack(match.rule), {match.table}};
  return true;
}

// A common rule fits in the cache, which spares later walks the reading.
[[gnu::noinline]] void CacheIfCommon(LookupCache& cache, Address address,
                                     LookupCache::Version version, const Match& match,
                                     const UnwindRule& rule) {
  const std::optional<PackedRule> common = PackedRule::Common(rule);
  if (!common || match.is_through_alias) return;
  CodeFacts facts = match.Facts();
  facts.is_pending = false;
  if (!facts.is_bytecode) facts.rule = *common;
  cache.Store(address, version, facts);
}

}  // namespace

CodeFacts Match::Facts() const {
  CodeFacts facts;
  if (region != nullptr) {
    facts.location = {region->id, offset};
    facts.is_bytecode = region->tier == Tier::kInterpreted;
    facts.is_compiled_script = region->tier == Tier::kBaseline || region->tier == Tier::kOptimized;
    facts.replaces_interpreted_frame = region->replaces_interpreted_frame;
  }
  if (facts.is_bytecode) return facts;
  facts.is_pending = pending != nullptr;
  if (table != nullptr && !facts.is_pending) facts.rule = table->Bind(rule);
  return facts;
}

[[gnu::noinline]] Match Registry::Find(Address address) const {
  return FindThroughLayers(address, [this](size_t layer, Address wanted) {
    return PlacedRegion::Of(trees_[layer].Floor(wanted));
  });
}

std::optional<CodeLocation> Registry::Locate(Address address) const {
  for (const RangeTree& tree : trees_) {
    const auto placed = PlacedRegion::Of(tree.Floor(address));
    if (!placed.Contains(address)) continue;
    if (placed.summary.exists())
      return CodeLocation{placed.summary.id(), static_cast<CodeOffset>(address - placed.start)};
    const Match match = Find(address);
    if (match.region == nullptr) break;
    return CodeLocation{match.region->id, match.offset};
  }
  return std::nullopt;
}

CodeFacts Registry::FindAndCache(Address address) const {
  const LookupCache::Version version = cache_.VersionAt(address);
  const Match match = Find(address);
  const CodeFacts facts = match.Facts();
  // A change to an alias's original does not raise the alias's version.
  if (!match.is_through_alias && !facts.is_pending) cache_.Store(address, version, facts);
  return facts;
}

// This runs on a signal stack. Its helpers are not inlined, so that their locals are gone while the
// source reads its rule.
bool Registry::ReadRule(Address address, LooseRule& out) const {
  const LookupCache::Version version = cache_.VersionAt(address);
  const Match match = Find(address);
  if (match.pending == nullptr ||
      !match.pending->pending->source().ReadRule(match.pending_offset, out))
    return UnpackRule(match, out);
  CacheIfCommon(cache_, address, version, match, out.rule);
  return true;
}

Match Registry::FindAsItWas(Address address, SampleMoment sample) {
  const WriterLock lock(mutex_);
  // One pass over the history serves all layers. Only an alias makes the address change.
  std::optional<Address> rewound_for;
  RegionHistory::ByLayer owners;
  return FindThroughLayers(address, [&](size_t layer, Address wanted) {
    if (rewound_for != wanted) {
      for (size_t i = 0; i < kLayerCount; ++i)
        owners[i] = PlacedRegion::Of(trees_[i].Floor(wanted));
      owners = history_.Rewind(owners, wanted, sample);
      rewound_for = wanted;
    }
    return owners[layer];
  });
}

Match Registry::FindAndImport(Address address, SampleMoment sample) {
  Match match = FindAsItWas(address, sample);
  // Each layer can have one pending region at the address.
  for (size_t tries = 0; match.pending != nullptr && tries < kLayerCount; ++tries) {
    RulePart part = match.pending->pending->source().ImportPartAround(match.pending_offset);
    if (!AttachRules(match.pending->id, std::move(part)).ok()) break;
    match = FindAsItWas(address, sample);
  }
  return match;
}

}  // namespace vmp::internal
