// The parts of a code map that another process may read, as plain values. That reader may be of
// another release, so any change to a layout here, to a packed rule, to UnwindRule or to a packed
// source map needs a new version of the descriptor that leads to them.
#pragma once

#include <array>
#include <atomic>
#include <ranges>

#include "codemap/address.h"

namespace vmp::internal {

// Where the elements of an array lie.
AddressRange BytesOfArray(const std::ranges::contiguous_range auto& array) {
  return {Address::Of(std::ranges::data(array)),
          std::ranges::size(array) * sizeof(*std::ranges::data(array))};
}

// A TableData begins with this.
struct PublishedTable {
  AddressRange starts;       // Of CodeOffset.
  AddressRange rules;        // Of PackedRule.
  AddressRange rare_rules;   // Of RareRule.
  AddressRange expressions;  // Of AddressRange, each of which holds one expression.
};

// A RegionRecord begins with this.
struct PublishedRegion {
  uint64_t id = 0;
  size_t size = 0;
  Address rules;  // Of a PublishedTable, or zero.
  Address alias_of;
  uint8_t layer = 0;
  uint8_t tier = 0;
  uint8_t names_code = 0;
  uint8_t replaces_interpreted_frame = 0;
  uint32_t source_size = 0;
  Address source;  // Of a packed SourceMap.
  Address file;    // Of an AddressRange, which holds the file's name.
};

// A node of a RangeTree begins with this.
struct PublishedNode {
  static constexpr size_t kMaxEntries = 32;

  struct Target {
    Address address;  // Of a child node, or in a leaf of a region.
    uint64_t summary = 0;
  };

  uint8_t is_leaf = 0;
  size_t count = 0;
  std::array<Address, kMaxEntries> keys;
  std::array<Target, kMaxEntries> targets;
};

// The way into a registry. Its reader cannot pin an epoch, so it has to find out afterwards whether
// what it read was freed under it.
//
// Invariant: the writer logs a change after a tree has published it, and before anything that the
// change replaced is freed. So a lookup is sound if `change_count` was the same before and after.
struct PublishedCodeMap {
  static constexpr size_t kLayerCount = 6;
  static constexpr size_t kChangesKept = 256;

  void LogChange(AddressRange range) {
    const uint64_t count = change_count.load(std::memory_order_relaxed);
    changes[count % kChangesKept] = range;
    change_count.store(count + 1, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  std::array<Address, kLayerCount> roots;  // Of each layer's pointer to its root node.
  std::atomic<uint64_t> change_count{0};
  std::array<AddressRange, kChangesKept> changes;  // Where the latest ones took place. A ring.
};

}  // namespace vmp::internal
