// The files in which JITs list their code for `perf`.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "codemap/result.h"
#include "vm_profiler/os/file_descriptor.h"
#include "vm_profiler/os/threads.h"

namespace vmp::internal {

// Fails on a system whose JITs write no such files.
Status CheckListingsExist();

std::string PerfMapPath(ProcessId process);
// Zero if there is none, or if it is one that we write. It allocates nothing.
uint64_t SizeOfPerfMap(ProcessId process);

// What it takes to find a process's listings, and to tell them from stale or planted ones.
struct ListingScope {
  static ListingScope OfThisProcess();
  // Whether it is a plain file of the user's or root's, and has changed since the program began.
  bool MayHaveWritten(const struct stat& file) const;

  std::string root;        // What leads from our root directory to its own. It is often empty.
  ProcessId own_id{};      // As it knows itself, which may be in another namespace.
  uint32_t user = 0;       // Its effective one.
  nanoseconds began_at{};  // When its program began, by the clock that stamps files.
};

// Records that this process writes its perf map from its own code map, so that it does not read the
// file back. The child of a fork starts without the claim. Any thread.
void ClaimPerfMap();
bool IsPerfMapOurs(ProcessId process);

// Reads a file as it grows. It keeps no descriptor open within the file's own program, since that
// might close it.
class GrowingFile {
 public:
  explicit GrowingFile(std::string path = {}) : path_(std::move(path)) {}
  // Finds a file through a descriptor that a process has open, which works even once the file is
  // unlinked. `path` is as that process knows it.
  static std::optional<GrowingFile> OpenIn(ProcessId process, const std::string& path);

  // Adds some of what is new to `unread`, and returns whether there was any. It ignores a file that
  // the process cannot have written.
  bool ReadMore(const ListingScope& scope, uint64_t up_to = UINT64_MAX);

  const std::string& path() const { return path_; }
  // Whether `unread` begins with the file's first byte, as it does again if the file is replaced or
  // rewritten.
  bool is_at_start() const { return unread.size() == offset_; }

  std::string unread;

 private:
  void StartOver();

  std::string path_;
  bool is_descriptor_ = false;            // `path_` is a link in /proc, which is to be followed.
  std::shared_ptr<FileDescriptor> held_;  // Keeps another process's file after that has ended.
  uint64_t inode_ = 0;
  uint64_t offset_ = 0;
  nanoseconds written_at_{};
  std::string last_bytes_;  // Those just before `offset_`. They show when the file is rewritten.
};

// Appends to a file in a directory that anyone may write to, and so follows no link.
Status AppendToOwnFile(const std::string& path, std::string_view text, bool truncate);

// perf learns where a process's jitdump is by seeing the file mapped as code. The mapping is never
// removed, so that a later `perf record --pid` finds it too. `path` must be canonical.
Status MapJitdump(const std::string& path);
bool IsJitdumpMapped(const std::string& path);

}  // namespace vmp::internal
