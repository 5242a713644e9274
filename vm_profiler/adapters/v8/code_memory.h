// Reads of V8's memory that fail, and do not fault, if an address is wrong. Any thread.
#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include <optional>
#include <vector>

#include "codemap/address.h"

namespace vmp::v8_adapter {

inline constexpr size_t kPageSize = 4096;
inline Address PageOf(Address address) { return address - address.value() % kPageSize; }

// Copies the range, up to the first page that cannot be read. Returns whether that was all of it.
inline bool Copy(AddressRange range, void* destination) {
  thread_local const pid_t thread = gettid();
  const iovec to{destination, range.size};
  const iovec from{range.start.As<void>(), range.size};
  return process_vm_readv(thread, &to, 1, &from, 1, 0) == static_cast<ssize_t>(range.size);
}

template <typename Value>
std::optional<Value> Read(Address address) {
  Value value{};
  return Copy({address, sizeof value}, &value) ? std::optional(value) : std::nullopt;
}

// `count` is V8's word too, so it has a limit.
template <typename Element>
std::optional<std::vector<Element>> ReadArray(Address address, size_t count) {
  constexpr size_t kMostBytes = size_t{16} << 20;
  if (count > kMostBytes / sizeof(Element)) return std::nullopt;
  std::vector<Element> elements(count);
  if (!Copy({address, count * sizeof(Element)}, elements.data())) return std::nullopt;
  return elements;
}

}  // namespace vmp::v8_adapter
