// The memory that a frame chain is read from. A VM's frames, functions and names are scattered over
// its heap, so each kind remembers more pages than the walker's memory does. What one remembers
// holds only while the thread stays stopped.
#pragma once

#include <array>
#include <span>

#include "vm_profiler/os/readable.h"

namespace vmp::internal {

class ChainMemory {
 public:
  // The bytes lie within one page. It fails rather than fault.
  virtual bool LoadInPage(Address address, std::span<uint8_t> bytes) = 0;

 protected:
  ~ChainMemory() = default;
};

// This process's own. Async-signal-safe.
class LocalChainMemory final : public ChainMemory {
 public:
  // The VM's memory may be poisoned, or belong to a thread that the sanitizers do not know to be
  // stopped.
  __attribute__((no_sanitize("address", "thread"))) bool LoadInPage(
      Address address, std::span<uint8_t> bytes) override {
    const uintptr_t page = address.value() / kSmallestPageSize;
    uintptr_t& known = readable_pages_[page % readable_pages_.size()];
    if (page == 0 || (known != page && ReadableSize({address, 1}) == 0)) return false;
    known = page;
    for (size_t i = 0; i < bytes.size(); ++i)
      bytes[i] = *(address + i).As<const volatile uint8_t>();
    return true;
  }

 private:
  std::array<uintptr_t, 16> readable_pages_{};
};

}  // namespace vmp::internal
