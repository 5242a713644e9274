#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cinttypes>
#include <cstdio>

#include "vm_profiler/os/file_descriptor.h"
#include "vm_profiler/os/files.h"
#include "vm_profiler/os/jit_files.h"
#include "vm_profiler/os/mapping.h"

namespace vmp::internal {
namespace {

std::chrono::nanoseconds AsDuration(timespec time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// When this library was loaded, by the clock that stamps files.
const std::chrono::nanoseconds kLoadedAt = [] {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return AsDuration(now);
}();

constinit std::atomic<ProcessId> perf_map_writer{};

std::array<char, 40> PerfMapPathInPlace(ProcessId process) {
  std::array<char, 40> path{};
  (void)std::snprintf(path.data(), path.size(), "/tmp/perf-%" PRId64 ".map", Raw(process));
  return path;
}

bool IsOwnFile(const struct stat& status) {
  return S_ISREG(status.st_mode) && status.st_uid == geteuid();
}

}  // namespace

std::string PerfMapPath(ProcessId process) { return PerfMapPathInPlace(process).data(); }

uint64_t SizeOfPerfMap(ProcessId process) {
  struct stat status{};
  if (IsPerfMapOurs(process) || stat(PerfMapPathInPlace(process).data(), &status) != 0) return 0;
  return static_cast<uint64_t>(status.st_size);
}

void ClaimPerfMap() { perf_map_writer = ThisProcessId(); }

bool IsPerfMapOurs(ProcessId process) { return perf_map_writer == process; }

ListingScope ListingScope::OfThisProcess() { return {"", ThisProcessId(), geteuid(), kLoadedAt}; }

bool GrowingFile::ReadMore(const ListingScope& scope, uint64_t up_to) {
  struct stat status{};
  if (lstat(path_.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      (status.st_uid != scope.user && status.st_uid != 0) ||
      AsDuration(status.st_mtim) < scope.began_at)
    return false;
  const uint64_t size = std::min(static_cast<uint64_t>(status.st_size), up_to);
  if (std::exchange(inode_, status.st_ino) != status.st_ino || size < offset_) {
    offset_ = 0;
    unread.clear();
  }
  if (size == offset_) return false;

  constexpr uint64_t kMostAtOnce = uint64_t{1} << 20;
  std::string block(std::min(size - offset_, kMostAtOnce), '\0');
  const FileDescriptor file(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  if (!file.is_open()) return false;
  // Another user may have put a file in the place of the one that was checked.
  if (struct stat opened{}; fstat(file.number(), &opened) != 0 || opened.st_ino != status.st_ino ||
                            opened.st_dev != status.st_dev || opened.st_uid != status.st_uid)
    return false;
  const ssize_t count =
      pread(file.number(), block.data(), block.size(), static_cast<off_t>(offset_));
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
             !WriteAll(file, text, truncate ? 0 : static_cast<uint64_t>(status.st_size))) {
    outcome = SystemError("cannot write " + path);
  }
  close(file);
  return outcome;
}

}  // namespace vmp::internal
