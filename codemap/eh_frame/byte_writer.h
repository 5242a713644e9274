#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace vmp::internal {

// Appends the encodings of DWARF and ELF, in this CPU's byte order. It is ByteReader's opposite.
class ByteWriter {
 public:
  size_t size() const { return bytes_.size(); }
  std::span<const uint8_t> bytes() const { return bytes_; }
  std::vector<uint8_t> Take() && { return std::move(bytes_); }

  // The type has to be named, since it decides how many bytes are written.
  template <typename Value>
  ByteWriter& Write(const std::type_identity_t<Value>& value) {
    bytes_.resize(size() + sizeof value);
    Patch<Value>(size() - sizeof value, value);
    return *this;
  }
  template <typename Value>
  void Patch(size_t offset, const std::type_identity_t<Value>& value) {
    static_assert(std::is_trivially_copyable_v<Value>);
    std::memcpy(&bytes_[offset], &value, sizeof value);
  }

  ByteWriter& Byte(uint8_t byte) { return Write<uint8_t>(byte); }
  ByteWriter& Bytes(std::span<const uint8_t> more) {
    bytes_.insert(bytes_.end(), more.begin(), more.end());
    return *this;
  }
  // Ends the text in a NUL. It is cut at one of its own, as a reader would cut it.
  ByteWriter& Text(std::string_view text) {
    text = text.substr(0, text.find('\0'));
    bytes_.insert(bytes_.end(), text.begin(), text.end());
    return Byte(0);
  }

  ByteWriter& Uleb(uint64_t value) {
    for (; value >= 0x80; value >>= 7) Byte(static_cast<uint8_t>(value | 0x80));
    return Byte(static_cast<uint8_t>(value));
  }
  ByteWriter& Sleb(int64_t value) {
    for (; value < -0x40 || value >= 0x40; value >>= 7) Byte(static_cast<uint8_t>(value | 0x80));
    return Byte(static_cast<uint8_t>(value & 0x7f));
  }

  void PadWithZerosTo(size_t alignment) {
    bytes_.resize((size() + alignment - 1) / alignment * alignment);
  }

  // DWARF puts a 32-bit length before many things. Pass EndLength what BeginLength returned.
  size_t BeginLength() {
    Write<uint32_t>(0);
    return size();
  }
  void EndLength(size_t begun) {
    Patch<uint32_t>(begun - sizeof(uint32_t), static_cast<uint32_t>(size() - begun));
  }

 private:
  std::vector<uint8_t> bytes_;
};

}  // namespace vmp::internal
