// Everything here is async-signal-safe, except for ToHex.
#pragma once

#include <compare>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

namespace vmp {

inline constexpr int32_t kWordSize = sizeof(uintptr_t);

// Returns the integer value of an id or an offset, which this project represents as enums.
template <typename Enum>
  requires std::is_enum_v<Enum>
constexpr auto Raw(Enum value) {
  return static_cast<std::underlying_type_t<Enum>>(value);
}

// An address in the profiled process. It need not be readable, and its arithmetic wraps around.
class Address {
 public:
  constexpr Address() = default;
  constexpr explicit Address(uintptr_t value) : value_(value) {}

  template <typename T>
  static Address Of(T* pointer) {
    return Address(reinterpret_cast<uintptr_t>(pointer));
  }
  template <typename T>
  T* As() const {
    return reinterpret_cast<T*>(value_);
  }

  constexpr uintptr_t value() const { return value_; }
  constexpr auto operator<=>(const Address&) const = default;
  constexpr Address operator+(std::integral auto bytes) const {
    return Address(value_ + static_cast<uintptr_t>(bytes));
  }
  constexpr Address operator-(std::integral auto bytes) const {
    return Address(value_ - static_cast<uintptr_t>(bytes));
  }
  constexpr size_t operator-(Address lower) const { return value_ - lower.value_; }

 private:
  uintptr_t value_ = 0;
};

struct AddressRange {
  Address start;
  size_t size = 0;

  constexpr Address end() const { return start + size; }
  constexpr bool Contains(Address address) const { return address - start < size; }
  constexpr bool Overlaps(AddressRange other) const {
    return start < other.end() && other.start < end();
  }
  constexpr bool operator==(const AddressRange&) const = default;
};

// An offset in bytes from the start of a region.
enum class CodeOffset : uint32_t {};

// Formats a number in hexadecimal, such as "0x1f".
std::string ToHex(uint64_t value);

}  // namespace vmp
