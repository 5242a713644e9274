#include "vm_profiler/walk/memory.h"

#include <utility>

namespace vmp::internal {

bool LocalMemory::LookUp(AddressRange range) {
  if (range.size == 0) return true;
  if (Covers(older_, range)) {
    std::swap(recent_, older_);
    return true;
  }
  if (range.end() < range.start) return false;
  // A walk moves up its stack, and so most often adds the next page to a run.
  if (older_.Contains(range.start) || older_.end() == PageAround(range.start).start)
    std::swap(recent_, older_);
  const bool extends =
      recent_.Contains(range.start) || recent_.end() == PageAround(range.start).start;
  const Address unknown = extends ? recent_.end() : PageAround(range.start).start;
  const size_t size = PageAround(range.end() - 1).end() - unknown;
  if (ReadableSize({unknown, size}) != size) return false;
  if (extends) {
    recent_.size += size;
  } else {
    older_ = std::exchange(recent_, {unknown, size});
  }
  return true;
}

__attribute__((no_sanitize("address", "thread"))) bool LocalMemory::LoadBytes(
    Address address, std::span<char> bytes) {
  if (!CanRead({address, bytes.size()})) return false;
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = *(address + i).As<const volatile char>();
  return true;
}

bool CopiedMemory::LoadFromSegments(Address address, std::span<uintptr_t> words) {
  size_t& hint = words.size() == 1 ? last_segment_of_slot_ : last_segment_of_record_;
  const auto search = [&](size_t from, size_t to) {
    for (size_t at = from; to - at >= sizeof(SegmentHeader);) {
      SegmentHeader header;
      std::memcpy(&header, &segments_[at], sizeof header);
      const size_t bytes_at = at + sizeof header;
      if (header.size > to - bytes_at) break;
      if (CopyFrom(header.start, segments_.subspan(bytes_at, header.size), address, words)) {
        hint = at;
        return true;
      }
      at = bytes_at + header.size;
    }
    return false;
  };
  if (search(hint, segments_.size()) || search(0, hint)) return true;
  ran_out_ = true;
  return false;
}

bool RemoteMemory::Load(Address address, std::span<uintptr_t> words) {
  const std::span bytes(reinterpret_cast<uint8_t*>(words.data()), words.size_bytes());
  const size_t offset = address.value() % kBlockSize;
  if (offset + bytes.size() > kBlockSize) return process_.Read(address, bytes);
  if (block_start_ != address - offset) {
    block_start_.reset();
    if (!process_.Read(address - offset, block_)) return false;
    block_start_ = address - offset;
  }
  std::memcpy(bytes.data(), &block_[offset], bytes.size());
  return true;
}

}  // namespace vmp::internal
