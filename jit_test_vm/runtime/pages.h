#pragma once

#include <cstddef>

#include "codemap/address.h"

namespace jit_test_vm {

// Reserved address space. It is inaccessible until Protect opens a part of it.
class Pages {
 public:
  enum class Use : uint8_t { kData, kCode };

  static size_t PageSize();

  Pages() = default;
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { Release(); }

  bool Reserve(size_t size);
  void Release();

  // Makes every page that `part` touches readable, and either writable or executable.
  static bool Protect(vmp::AddressRange part, Use use);

  vmp::AddressRange range() const { return range_; }

 private:
  vmp::AddressRange range_;
};

}  // namespace jit_test_vm
