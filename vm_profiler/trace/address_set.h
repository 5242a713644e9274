#pragma once

#include <array>

#include "codemap/address.h"

namespace vmp::internal {

// Mixes an address, so that the result's low bits make a good index.
inline size_t HashOf(Address address) { return address.value() * 0x9e3779b97f4a7c15 >> 32; }

// The places that a search has been to. It allocates nothing, and is async-signal-safe.
template <size_t kCapacity>
class AddressSet {
 public:
  void Clear() {
    ++stamp_;
    size_ = 0;
  }

  // Returns false if the address is there already, or if there is no room for it.
  bool Insert(Address address) {
    if (size_ == kCapacity) return false;
    for (size_t i = HashOf(address);; ++i) {
      Entry& entry = entries_[i % entries_.size()];
      if (entry.stamp != stamp_) {
        entry = {address, stamp_};
        ++size_;
        return true;
      }
      if (entry.address == address) return false;
    }
  }

 private:
  struct Entry {
    Address address;
    uint64_t stamp = 0;  // The entry is in use only if this is the set's.
  };

  std::array<Entry, 2 * kCapacity> entries_;
  uint64_t stamp_ = 1;
  size_t size_ = 0;
};

}  // namespace vmp::internal
