#include "vm_profiler/target/held_file.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <cstring>

namespace vmp::internal {

Mapping HeldFile::RoomFor(size_t size) {
  Result<Mapping> room = Mapping::Anonymous(size);
  if (!room.ok()) throw std::bad_alloc();
  return std::move(room).value();
}

bool HeldFile::KeepEnds() {
  ends_.resize(2 * kBytesAtEachEnd);
  return Read(Address(), std::span(ends_).first(kBytesAtEachEnd)) &&
         Read(Address(size_ - kBytesAtEachEnd), std::span(ends_).last(kBytesAtEachEnd));
}

HeldFile HeldFile::CopyOf(std::span<const uint8_t> bytes) {
  HeldFile file;
  if (bytes.empty()) return file;
  file.size_ = bytes.size();
  file.bytes_ = RoomFor(bytes.size());
  std::ranges::copy(bytes, file.bytes_.bytes().begin());
  return file;
}

uint64_t HeldFile::fingerprint() const {
  return boost::hash_value(
      std::tuple(stamp_.device, stamp_.inode, stamp_.size, stamp_.written_at.count()));
}

std::span<const uint8_t> HeldFile::View(uint64_t offset, uint64_t size) const {
  if (offset > size_ || size > size_ - offset) return {};
  return bytes_.bytes().subspan(offset, size);
}

bool HeldFile::Read(Address from, std::span<uint8_t> to) const {
  const std::span<const uint8_t> part = View(from.value(), to.size());
  if (part.size() != to.size()) return false;
  if (ends_.empty()) {
    std::ranges::copy(part, to.begin());
    return true;
  }
  // The kernel copies at most 2 GiB in one call.
  constexpr size_t kMostAtOnce = size_t{1} << 30;
  for (size_t done = 0; done < to.size(); done += kMostAtOnce) {
    if (!TryCopyMemory(Address::Of(&part[done]),
                       to.subspan(done, std::min(kMostAtOnce, to.size() - done))))
      return false;
  }
  return true;
}

std::vector<uint8_t> HeldFile::Copy(uint64_t offset, uint64_t size) const {
  std::vector<uint8_t> copy(View(offset, size).size());
  if (!Read(Address(offset), copy)) copy.clear();
  return copy;
}

bool HeldFile::IsIntact() const {
  if (ends_.empty()) return true;
  const uint8_t* const start = bytes_.bytes().data();
  const uint8_t* const tail = start + size_ - kBytesAtEachEnd;
  return ReadableSize({Address::Of(start + size_ - 1), 1}) == 1 &&
         std::memcmp(start, ends_.data(), kBytesAtEachEnd) == 0 &&
         std::memcmp(tail, &ends_[kBytesAtEachEnd], kBytesAtEachEnd) == 0;
}

bool HeldFile::WasWrittenTo() const {
  if (path_.empty()) return false;
  const Stamp now = StampAtPath();
  return now.device == stamp_.device && now.inode == stamp_.inode && now != stamp_;
}

bool HeldFile::IsUnchangedAtItsPath() const { return path_.empty() || StampAtPath() == stamp_; }

}  // namespace vmp::internal
