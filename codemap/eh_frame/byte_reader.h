#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "codemap/address.h"

namespace vmp::internal {

// Reads DWARF's encodings from untrusted bytes. A read past the end gives zero and makes the reader
// fail for good, so callers can check once. Async-signal-safe.
class ByteReader {
 public:
  // `address` is where the bytes lie, or lay, in the process.
  explicit ByteReader(std::span<const uint8_t> bytes, Address address = {})
      : bytes_(bytes), address_(address) {}

  bool failed() const { return failed_; }
  bool at_end() const { return failed_ || position_ == bytes_.size(); }
  size_t position() const { return position_; }
  Address address() const { return address_ + position_; }

  void Fail() { failed_ = true; }
  void Seek(size_t position) {
    if (position > bytes_.size()) Fail();
    if (!failed_) position_ = position;
  }

  std::span<const uint8_t> Bytes(uint64_t count) {
    if (count > bytes_.size() - position_) Fail();
    if (failed_) return {};
    position_ += count;
    return bytes_.subspan(position_ - count, count);
  }

  // Reads text that ends in NUL, and returns it without the NUL.
  std::string_view Text() {
    const size_t start = position_;
    size_t size = 0;
    while (Read<uint8_t>() != 0) ++size;
    return {reinterpret_cast<const char*>(bytes_.data()) + start, size};
  }

  // Splits off the next `count` bytes.
  ByteReader Take(uint64_t count) {
    const Address start = address();
    ByteReader part(Bytes(count), start);
    part.failed_ = failed_;
    return part;
  }

  template <typename T>
  T Read() {
    T value{};
    if (const auto bytes = Bytes(sizeof value); !failed_) {
      std::memcpy(&value, bytes.data(), sizeof value);
    }
    return value;
  }

  // Sign-extends if T is signed.
  template <typename T>
  uint64_t ReadWidened() {
    return static_cast<uint64_t>(+Read<T>());
  }

  uint64_t Uleb() { return Leb(/*is_signed=*/false); }
  int64_t Sleb() { return static_cast<int64_t>(Leb(/*is_signed=*/true)); }

 private:
  uint64_t Leb(bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64;) {
      const auto byte = Read<uint8_t>();
      value |= uint64_t{byte & 0x7fU} << shift;
      shift += 7;
      if ((byte & 0x80) != 0) continue;
      if (is_signed && (byte & 0x40) != 0 && shift < 64) value |= ~uint64_t{0} << shift;
      return value;
    }
    Fail();
    return 0;
  }

  std::span<const uint8_t> bytes_;
  Address address_;
  size_t position_ = 0;
  bool failed_ = false;
};

}  // namespace vmp::internal
