#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "codemap/address.h"
#include "codemap/result.h"
#include "vm_profiler/os/readable.h"

namespace vmp::internal {

// Pages of memory, unmapped on destruction. None of these keeps a descriptor open.
class Mapping {
 public:
  // A private, writable copy of a whole file, which outlasts the file's name.
  static Result<Mapping> OfFile(const std::string& path);
  // Zeroed pages that take no memory until touched.
  static Result<Mapping> Anonymous(size_t size);
  // These are the same, but give no bytes in place of an error, and so are async-signal-safe.
  static Mapping TryFile(const char* path);
  static Mapping TryOpenFile(int descriptor, size_t size, bool is_writable);
  static Mapping TryAnonymous(size_t size);

  Mapping() = default;
  explicit Mapping(std::span<uint8_t> adopted) : bytes_(adopted) {}
  Mapping(Mapping&& other) noexcept : bytes_(other.Release()) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  std::span<uint8_t> bytes() const { return bytes_; }
  std::span<uint8_t> Release() { return std::exchange(bytes_, {}); }

 private:
  std::span<uint8_t> bytes_;
};

// An error whose message is `what`, a colon, and the text for errno, or on Windows for
// GetLastError.
Error SystemError(const std::string& what);

}  // namespace vmp::internal
