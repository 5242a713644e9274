#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <cstring>
#include <filesystem>

#include "vm_profiler/os/file_descriptor.h"
#include "vm_profiler/target/held_file.h"

namespace vmp::internal {
namespace {

// Copying more would delay the start of a profile, and add to the host's memory.
constexpr size_t kLargestCopy = size_t{512} << 10;

Mapping RoomFor(size_t size) {
  Result<Mapping> room = Mapping::Anonymous(size);
  if (!room.ok()) throw std::bad_alloc();
  return std::move(room).value();
}

}  // namespace

HeldFile::Stamp HeldFile::StampOf(const auto& status) {
  return {status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size),
          std::chrono::seconds(status.st_mtim.tv_sec) + nanoseconds(status.st_mtim.tv_nsec)};
}

Result<HeldFile> HeldFile::Open(const std::string& path) {
  // Another process may have chosen the path, and merely opening a device can have an effect.
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return SystemError("cannot open " + path);
  if (!S_ISREG(status.st_mode)) return InvalidArgument(path + " is not a regular file");
  const FileDescriptor opened(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!opened.is_open() || fstat(opened.number(), &status) != 0)
    return SystemError("cannot open " + path);

  HeldFile file;
  std::error_code ignored;
  file.path_ = std::filesystem::absolute(path, ignored);
  file.stamp_ = StampOf(status);
  file.size_ = file.stamp_.size;
  if (file.size_ == 0) return file;
  if (file.size_ <= kLargestCopy) {
    file.bytes_ = RoomFor(file.size_);
    if (read(opened.number(), file.bytes_.bytes().data(), file.size_) != status.st_size)
      return InvalidArgument(path + " is being rewritten");
    return file;
  }

  file.bytes_ = Mapping::TryOpenFile(opened.number(), file.size_, /*is_writable=*/false);
  if (file.bytes_.bytes().empty()) return SystemError("cannot map " + path);
  file.ends_.resize(2 * kBytesAtEachEnd);
  if (!file.Read(Address(), std::span(file.ends_).first(kBytesAtEachEnd)) ||
      !file.Read(Address(file.size_ - kBytesAtEachEnd),
                 std::span(file.ends_).last(kBytesAtEachEnd)))
    return InvalidArgument(path + " is being rewritten");
  return file;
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

HeldFile::Stamp HeldFile::StampAtPath() const {
  struct stat status{};
  return stat(path_.c_str(), &status) == 0 ? StampOf(status) : Stamp();
}

bool HeldFile::WasWrittenTo() const {
  if (path_.empty()) return false;
  const Stamp now = StampAtPath();
  return now.device == stamp_.device && now.inode == stamp_.inode && now != stamp_;
}

bool HeldFile::IsUnchangedAtItsPath() const { return path_.empty() || StampAtPath() == stamp_; }

}  // namespace vmp::internal
