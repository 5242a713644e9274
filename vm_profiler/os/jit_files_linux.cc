#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cinttypes>
#include <climits>
#include <cstdio>

#include "vm_profiler/os/file_descriptor.h"
#include "vm_profiler/os/files.h"
#include "vm_profiler/os/jit_files.h"
#include "vm_profiler/os/mapping.h"
#include "vm_profiler/os/memory_map_linux.h"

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

Status CheckListingsExist() { return {}; }

std::string PerfMapPath(ProcessId process) { return PerfMapPathInPlace(process).data(); }

uint64_t SizeOfPerfMap(ProcessId process) {
  struct stat status{};
  if (IsPerfMapOurs(process) || stat(PerfMapPathInPlace(process).data(), &status) != 0) return 0;
  return static_cast<uint64_t>(status.st_size);
}

void ClaimPerfMap() { perf_map_writer = ThisProcessId(); }

bool IsPerfMapOurs(ProcessId process) { return perf_map_writer == process; }

ListingScope ListingScope::OfThisProcess() { return {"", ThisProcessId(), geteuid(), kLoadedAt}; }

bool ListingScope::MayHaveWritten(const struct stat& file) const {
  return S_ISREG(file.st_mode) && (file.st_uid == user || file.st_uid == 0) &&
         AsDuration(file.st_mtim) >= began_at;
}

std::optional<GrowingFile> GrowingFile::OpenIn(ProcessId process, const std::string& path) {
  const bool is_ours = process == ThisProcessId();
  const std::string directory =
      "/proc/" + (is_ours ? "self" : std::to_string(Raw(process))) + "/fd/";
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir(directory.c_str()), closedir);
  for (const dirent* entry = nullptr; entries && (entry = readdir(entries.get())) != nullptr;) {
    GrowingFile file(directory + entry->d_name);
    std::string target(PATH_MAX, '\0');
    target.resize(static_cast<size_t>(
        std::max<ssize_t>(readlink(file.path_.c_str(), target.data(), target.size()), 0)));
    // Our own program may use the descriptor for something else later, so its path is preferred.
    if (target != path + " (deleted)" && (is_ours || target != path)) continue;
    file.is_descriptor_ = true;
    if (is_ours) return file;
    file.held_ = std::make_shared<FileDescriptor>(open(file.path_.c_str(), O_PATH | O_CLOEXEC));
    if (!file.held_->is_open()) break;
    file.path_ = "/proc/self/fd/" + std::to_string(file.held_->number());
    return file;
  }
  return std::nullopt;
}

void GrowingFile::StartOver() {
  offset_ = 0;
  unread.clear();
  last_bytes_.clear();
}

bool GrowingFile::ReadMore(const ListingScope& scope, uint64_t up_to) {
  struct stat status{};
  if (fstatat(AT_FDCWD, path_.c_str(), &status, is_descriptor_ ? 0 : AT_SYMLINK_NOFOLLOW) != 0 ||
      !scope.MayHaveWritten(status) || (is_descriptor_ && inode_ != 0 && inode_ != status.st_ino))
    return false;
  const uint64_t size = std::min(static_cast<uint64_t>(status.st_size), up_to);
  if (std::exchange(inode_, status.st_ino) != status.st_ino || size < offset_) StartOver();
  const nanoseconds written_at = AsDuration(status.st_mtim);
  if (std::exchange(written_at_, written_at) == written_at && size == offset_) return false;

  const FileDescriptor file(
      open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | (is_descriptor_ ? 0 : O_NOFOLLOW)));
  if (!file.is_open()) return false;
  // Another user may have put a file in the place of the one that was checked.
  if (struct stat opened{}; fstat(file.number(), &opened) != 0 || opened.st_ino != status.st_ino ||
                            opened.st_dev != status.st_dev || opened.st_uid != status.st_uid)
    return false;
  const auto read_at = [&file](uint64_t offset, uint64_t most) {
    std::string bytes(most, '\0');
    const ssize_t count = pread(file.number(), bytes.data(), most, static_cast<off_t>(offset));
    bytes.resize(static_cast<size_t>(std::max<ssize_t>(count, 0)));
    return bytes;
  };
  if (read_at(offset_ - last_bytes_.size(), last_bytes_.size()) != last_bytes_) StartOver();

  constexpr uint64_t kMostAtOnce = uint64_t{1} << 20;
  constexpr size_t kBytesCompared = 4096;
  const std::string block = read_at(offset_, std::min(size - offset_, kMostAtOnce));
  unread += block;
  offset_ += block.size();
  last_bytes_.append(block, block.size() - std::min(block.size(), kBytesCompared));
  last_bytes_.erase(0, last_bytes_.size() - std::min(last_bytes_.size(), kBytesCompared));
  return !block.empty();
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

Status MapJitdump(const std::string& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  if (!file.is_open() ||
      mmap(nullptr, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file.number(), 0) == MAP_FAILED)
    return SystemError("cannot map " + path + " as code, which perf needs in order to find it");
  return {};
}

bool IsJitdumpMapped(const std::string& path) {
  std::string line(2 * size_t{PATH_MAX}, '\0');
  bool is_mapped = false;
  ForEachMappedRange(kOwnMemoryMap, line, [&](const MappedRange& mapped) {
    is_mapped = mapped.path == path;
    return !is_mapped;
  });
  return is_mapped;
}

}  // namespace vmp::internal
