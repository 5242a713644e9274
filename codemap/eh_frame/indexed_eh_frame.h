#pragma once

#include <optional>
#include <span>

#include "codemap/eh_frame/records.h"
#include "codemap/internal/pending_rules.h"

namespace vmp::internal {

// Reads the rule at an address of a function whose FDE lies in `section`. Returns false if it has
// no valid one. Async-signal-safe.
bool ReadRuleIn(const PlacedBytes& section, const Fde& fde, Address address, LooseRule& out);

// An .eh_frame section with the sorted index that linkers put in .eh_frame_hdr. It finds one
// function's unwind data without reading any other's. It only views the bytes, which are untrusted.
// Everything is async-signal-safe.
class IndexedEhFrame {
 public:
  // Where the index says that its section begins.
  static std::optional<Address> SectionAddress(PlacedBytes index);
  // Gives nothing if the index has no table that can be searched. `section` may run on past the
  // section's end, which is not recorded in a loaded image.
  static std::optional<IndexedEhFrame> Open(PlacedBytes index, PlacedBytes section);

  // Returns whether a function covers `address`. If so, this sets `fde`, and `extent` to that
  // function's code. If not, `extent` becomes the gap between the functions on either side.
  bool Find(Address address, Fde& fde, AddressRange& extent) const;
  const PlacedBytes& section() const { return section_; }

  // The section up to the end of its last function, since not every section has a terminator.
  PlacedBytes TrimmedSection() const;

 private:
  // Both members are distances from the start of the index.
  struct Entry {
    int32_t function;
    int32_t fde;
  };

  IndexedEhFrame(std::span<const uint8_t> table, Address index_address, PlacedBytes section)
      : table_(table), index_address_(index_address), section_(section) {}

  size_t size() const { return table_.size() / sizeof(Entry); }
  Entry EntryAt(size_t index) const;
  Address FunctionAt(size_t index) const { return index_address_ + EntryAt(index).function; }
  size_t FdeOffsetAt(size_t index) const {
    return index_address_ + EntryAt(index).fde - section_.address;
  }

  std::span<const uint8_t> table_;
  Address index_address_;
  PlacedBytes section_;
};

}  // namespace vmp::internal
