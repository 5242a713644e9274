#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "codemap/address.h"

namespace jit_test_vm {

// Reserved address space. It is inaccessible until Protect opens a part of it.
class Pages {
 public:
  static size_t PageSize() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

  Pages() = default;
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { Release(); }

  bool Reserve(size_t size) {
    void* start =
        mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start != MAP_FAILED) range_ = {vmp::Address::Of(start), size};
    return start != MAP_FAILED;
  }

  void Release() {
    if (range_.size > 0) munmap(range_.start.As<void>(), range_.size);
    range_ = {};
  }

  // Sets the protection of every page that `part` touches.
  static bool Protect(vmp::AddressRange part, int protection) {
    const vmp::Address start = part.start - part.start.value() % PageSize();
    return mprotect(start.As<void>(), part.end() - start, protection) == 0;
  }

  vmp::AddressRange range() const { return range_; }

 private:
  vmp::AddressRange range_;
};

}  // namespace jit_test_vm
