// Everything here is async-signal-safe.
#pragma once

#include <optional>

#include "codemap/address.h"

namespace vmp::internal {

// Reads memory that the sanitizers would object to: padding between locals, and the stack of a
// thread that was stopped by means that they cannot see.
template <typename T>
__attribute__((no_sanitize("address", "thread"))) T ReadUnchecked(Address address) {
  using MaybeUnaligned [[gnu::aligned(1), gnu::may_alias]] = T;
  return *reinterpret_cast<const volatile MaybeUnaligned*>(address.value());
}

// The memory that one frame's rule may read.
class StackMemory {
 public:
  explicit StackMemory(AddressRange live_stack, AddressRange resumer_stack = {})
      : live_stack_(live_stack), resumer_stack_(resumer_stack) {}

  std::optional<Address> Read(std::optional<Address> address) const {
    if (!address || !(Holds(live_stack_, *address) || Holds(resumer_stack_, *address))) {
      return std::nullopt;
    }
    return Address(ReadUnchecked<uintptr_t>(*address));
  }

 private:
  static bool Holds(AddressRange range, Address word) {
    return range.Contains(word) && range.Contains(word + (kWordSize - 1));
  }

  AddressRange live_stack_;
  AddressRange resumer_stack_;
};

}  // namespace vmp::internal
