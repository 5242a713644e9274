#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "vm_profiler/os/file_descriptor.h"
#include "vm_profiler/target/held_file.h"

namespace vmp::internal {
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
  if (!file.KeepEnds()) return InvalidArgument(path + " is being rewritten");
  return file;
}

HeldFile::Stamp HeldFile::StampAtPath() const {
  struct stat status{};
  return stat(path_.c_str(), &status) == 0 ? StampOf(status) : Stamp();
}

}  // namespace vmp::internal
