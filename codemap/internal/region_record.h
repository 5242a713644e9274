#pragma once

#include <boost/intrusive/set_hook.hpp>
#include <boost/intrusive/slist_hook.hpp>
#include <memory>

#include "codemap/internal/pending_rules.h"
#include "codemap/internal/source_map.h"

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
inline constexpr size_t kLayerCount = Raw(Layer::kArena) + 1;
static_assert(kLayerCount == PublishedCodeMap::kLayerCount);

// What readers may use of a region. None of it changes after the region is published.
struct RegionFacts : RangeTree::Item {
  SourceMap source() const {
    return {{packed_source, source_size}, {file->start.As<const char>(), file->size}};
  }

  RegionId id = RegionId::kNone;
  size_t size = 0;
  const TableData* rules = nullptr;
  Address alias_of;  // Zero unless the record is an alias.
  Layer layer = Layer::kRegion;
  Tier tier = Tier::kNative;
  bool names_code = true;
  bool replaces_interpreted_frame = false;
  uint32_t source_size = 0;
  const char* packed_source = nullptr;
  const AddressRange* file = nullptr;  // Where its name lies.
};
static_assert(sizeof(RegionFacts) == sizeof(PublishedRegion) &&
              offsetof(RegionFacts, source_size) == offsetof(PublishedRegion, source_size) &&
              offsetof(RegionFacts, file) == offsetof(PublishedRegion, file));

// What the registry keeps of one region. Its packed source map follows it in memory.
struct RegionRecord : RegionFacts,
                      boost::intrusive::set_base_hook<boost::intrusive::optimize_size<true>>,
                      boost::intrusive::slist_base_hook<> {
  using IdHook = boost::intrusive::set_base_hook<boost::intrusive::optimize_size<true>>;
  using ListHook = boost::intrusive::slist_base_hook<>;

  static void* operator new(size_t size, std::string_view packed_source);
  static void operator delete(void* record);  // NOLINT(*-overloads)

  // Null unless it was added with its rules pending. Readers may use it.
  std::unique_ptr<PendingRules> pending;

  // These are for writers alone. Readers take the start from the tree that they are reading.
  Address start;
  Epoch placed_in = Epoch::kNone;  // When it was added, or last moved.
  Epoch unlinked_in = Epoch::kNone;
};

// The id and the size of a region, in the word that its leaf keeps. Only a region that names its
// own code has one, and only if the two fit. Async-signal-safe.
class RegionSummary {
 public:
  RegionSummary() = default;
  explicit RegionSummary(RangeTree::Summary word) : word_(word) {}
  explicit RegionSummary(const RegionFacts& region) {
    const bool fits = region.size >> kSizeBits == 0 && Raw(region.id) >> (64 - kSizeBits) == 0;
    if (fits && region.names_code && region.alias_of == Address())
      word_ = RangeTree::Summary{Raw(region.id) << kSizeBits | region.size};
  }

  bool exists() const { return word_ != RangeTree::Summary::kNone; }
  RegionId id() const { return RegionId{Raw(word_) >> kSizeBits}; }
  size_t size() const { return Raw(word_) % (size_t{1} << kSizeBits); }
  RangeTree::Summary word() const { return word_; }

 private:
  static constexpr int kSizeBits = 28;

  RangeTree::Summary word_ = RangeTree::Summary::kNone;
};

// A region, and the address at which it starts or started.
struct PlacedRegion {
  static PlacedRegion Of(RangeTree::Entry entry) {
    return {entry.start, static_cast<RegionRecord*>(entry.item), RegionSummary(entry.summary)};
  }
  size_t size() const { return summary.exists() ? summary.size() : region->size; }
  bool Contains(Address address) const { return region != nullptr && address - start < size(); }

  Address start;
  RegionRecord* region = nullptr;
  RegionSummary summary;
};

}  // namespace vmp::internal
