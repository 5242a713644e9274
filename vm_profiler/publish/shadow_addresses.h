#pragma once

#include <optional>
#include <vector>

#include "codemap/address.h"

namespace vmp::internal {

// Hands out ranges of addresses at which nothing will ever be mapped, and that take no memory. They
// are never given back, since perf goes on reading a jitdump's unwind data there. One thread at a
// time.
class ShadowAddresses {
 public:
  // Returns the start of a range that lies below `code`, and less than 2 GiB from it.
  std::optional<Address> TakeBelow(Address code, size_t size);

 private:
  std::vector<AddressRange> unused_;  // What is left of each reservation.
};

}  // namespace vmp::internal
