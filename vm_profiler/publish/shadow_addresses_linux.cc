#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "vm_profiler/os/memory_map_linux.h"
#include "vm_profiler/publish/shadow_addresses.h"

namespace vmp::internal {
namespace {

constexpr size_t kGranule = size_t{1} << 20;
// A reservation is made this far below the code, so that it serves for much code on either side.
constexpr size_t kPreferredDistance = size_t{1} << 30;
constexpr size_t kLongestDistance = size_t{7} << 28;

constexpr size_t RoundUp(size_t value) { return (value + kGranule - 1) / kGranule * kGranule; }

Address Below(Address code, size_t distance) {
  return Address(RoundUp(code.value() - std::min(distance, code.value() - 1)));
}

// Returns the first room for `size` bytes at or above `lowest`.
Address FindHole(Address lowest, size_t size) {
  std::array<char, 64> line_without_path{};
  ForEachMappedRange(kOwnMemoryMap, line_without_path, [&](const MappedRange& mapped) {
    if (mapped.range.start >= lowest + size) return false;
    lowest = std::max(lowest, Address(RoundUp(mapped.range.end().value())));
    return true;
  });
  return lowest;
}

std::optional<AddressRange> ReserveBelow(Address code, size_t size) {
  for (const size_t distance : {kPreferredDistance, kLongestDistance}) {
    const AddressRange hole{FindHole(Below(code, distance), size), size};
    if (hole.end() > code) continue;
    void* const start = mmap(hole.start.As<void>(), size, PROT_NONE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (Address::Of(start) == hole.start) return hole;
    if (start != MAP_FAILED) munmap(start, size);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Address> ShadowAddresses::TakeBelow(Address code, size_t size) {
  size = (size + kWordSize - 1) / kWordSize * kWordSize;
  auto room = std::ranges::find_if(unused_.rbegin(), unused_.rend(), [&](AddressRange unused) {
    return unused.size >= size && unused.end() <= code && code - unused.start <= kLongestDistance;
  });
  if (room == unused_.rend()) {
    const std::optional<AddressRange> reserved = ReserveBelow(code, RoundUp(size));
    if (!reserved) return std::nullopt;
    unused_.push_back(*reserved);
    room = unused_.rbegin();
  }
  return std::exchange(*room, {room->start + size, room->size - size}).start;
}

}  // namespace vmp::internal
