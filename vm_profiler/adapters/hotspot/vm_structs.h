// Reads the tables in which HotSpot describes its own structures for debuggers.
#pragma once

#include <cstring>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>

#include "codemap/address.h"

namespace vmp::hotspot_adapter {

template <typename T>
T Load(Address address) {
  T value;
  std::memcpy(static_cast<void*>(&value), address.As<const void>(), sizeof value);
  return value;
}

// An integer or a pointer in one of HotSpot's structures. Its width differs between versions.
struct Field {
  // The offset of a static field is its address, so that needs no object.
  uint64_t In(Address object = {}) const {
    uint64_t value = 0;
    std::memcpy(&value, (object + offset).As<const void>(), size);
    return value;
  }
  Address PointerIn(Address object = {}) const { return Address(In(object)); }

  uintptr_t offset = 0;
  size_t size = 0;
};

class VmStructs {
 public:
  // `library` is a handle of libjvm.so. If that has no tables, every name is missing.
  explicit VmStructs(void* library);

  // Returns the first of the fields that this VM has. A name is such as "Method::_constMethod".
  Field Find(std::initializer_list<const char*> names);
  std::optional<Field> FindIfPresent(const char* name) const;
  size_t SizeOf(const char* type);

  // The first name that Find or SizeOf was asked for in vain. It is empty if there was none.
  const std::string& missing() const { return missing_; }

 private:
  std::map<std::string, size_t> sizes_;
  std::map<std::string, Field> fields_;
  std::string missing_;
};

}  // namespace vmp::hotspot_adapter
