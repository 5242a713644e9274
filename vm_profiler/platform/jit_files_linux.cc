#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <fstream>

#include "vm_profiler/platform/jit_files.h"
#include "vm_profiler/platform/mapping.h"

namespace vmp::internal {
namespace {

std::chrono::nanoseconds AsDuration(timespec time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// On the clock that stamps files.
const std::chrono::nanoseconds kLoadedAt = [] {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return AsDuration(now);
}();

bool IsOwnFile(const struct stat& status) {
  return S_ISREG(status.st_mode) && status.st_uid == geteuid();
}

}  // namespace

std::string PerfMapPath() { return "/tmp/perf-" + std::to_string(getpid()) + ".map"; }

std::string FindJitdump() {
  const std::string name = "/jit-" + std::to_string(getpid()) + ".dump";
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.ends_with(name)) return line.substr(line.find('/'));
  }
  return {};
}

bool GrowingFile::ReadMore() {
  struct stat status{};
  if (lstat(path_.c_str(), &status) != 0 || !IsOwnFile(status) ||
      AsDuration(status.st_mtim) < kLoadedAt)
    return false;
  const auto size = static_cast<uint64_t>(status.st_size);
  if (std::exchange(inode_, status.st_ino) != status.st_ino || size < offset_) {
    offset_ = 0;
    unread.clear();
  }
  if (size == offset_) return false;

  constexpr uint64_t kMostAtOnce = uint64_t{1} << 20;
  std::string block(std::min(size - offset_, kMostAtOnce), '\0');
  const int file = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return false;
  const ssize_t count = pread(file, block.data(), block.size(), static_cast<off_t>(offset_));
  close(file);
  if (count <= 0) return false;
  unread.append(block, 0, static_cast<size_t>(count));
  offset_ += static_cast<uint64_t>(count);
  return true;
}

Status AppendToOwnFile(const std::string& path, std::string_view text, bool truncate) {
  const int file =
      open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK,
           S_IRUSR | S_IWUSR);
  if (file < 0) return SystemError("cannot write " + path);
  Status outcome;
  if (struct stat status{};
      fstat(file, &status) != 0 || !IsOwnFile(status) || status.st_nlink != 1) {
    outcome = Error{ErrorCode::kSystem,
                    "cannot write " + path + ": it is not a plain file of this user's"};
  } else if ((truncate && ftruncate(file, 0) != 0) ||
             write(file, text.data(), text.size()) != std::ssize(text)) {
    outcome = SystemError("cannot write " + path);
  }
  close(file);
  return outcome;
}

}  // namespace vmp::internal
