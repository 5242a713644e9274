#pragma once

#include <algorithm>

#include "codemap/eh_frame/records.h"

namespace vmp::internal {

// Does what IndexedEhFrame does, for a section that has no index of its own. It only views the
// section. Everything but the constructor is async-signal-safe.
class FdeIndex {
 public:
  FdeIndex() = default;
  FdeIndex(PlacedBytes section, std::vector<Fde> fdes) : section_(section), fdes_(std::move(fdes)) {
    // An offset in the section has to fit an ExpressionId.
    const bool is_too_large = section.bytes.size() > INT32_MAX;
    std::erase_if(fdes_, [=](const Fde& fde) { return fde.code.size == 0 || is_too_large; });
    std::ranges::sort(fdes_, {}, StartOf);
  }

  bool Find(Address address, Fde& fde, AddressRange& extent) const {
    const auto next = std::ranges::upper_bound(fdes_, address, {}, StartOf);
    const Address next_start = next != fdes_.end() ? next->code.start : Address(UINTPTR_MAX);
    const AddressRange last = next != fdes_.begin() ? next[-1].code : AddressRange();
    if (!last.Contains(address)) {
      extent = {last.end(), next_start - last.end()};
      return false;
    }
    fde = next[-1];
    extent = {last.start, std::min(last.end(), next_start) - last.start};
    return true;
  }

  const PlacedBytes& section() const { return section_; }
  std::span<const Fde> fdes() const { return fdes_; }

 private:
  static Address StartOf(const Fde& fde) { return fde.code.start; }

  PlacedBytes section_;
  std::vector<Fde> fdes_;  // In order of address.
};

}  // namespace vmp::internal
