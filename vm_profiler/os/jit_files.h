// The files in which JITs list their code for `perf`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "codemap/result.h"
#include "vm_profiler/os/threads.h"

namespace vmp::internal {

std::string PerfMapPath(ProcessId process);
// Zero if there is none, or if it is one that we write. It allocates nothing.
uint64_t SizeOfPerfMap(ProcessId process);

// What it takes to find a process's listings, and to tell them from stale or planted ones.
struct ListingScope {
  static ListingScope OfThisProcess();

  std::string root;        // What leads from our root directory to its own. It is often empty.
  ProcessId own_id{};      // As it knows itself, which may be in another namespace.
  uint32_t user = 0;       // Its effective one.
  nanoseconds began_at{};  // When its program began, by the clock that stamps files.
};

// Records that this process writes its perf map from its own code map, so that it does not read the
// file back. The child of a fork starts without the claim. Any thread.
void ClaimPerfMap();
bool IsPerfMapOurs(ProcessId process);

// Reads a file as it grows. It keeps no descriptor open, since the program might close it.
class GrowingFile {
 public:
  explicit GrowingFile(std::string path = {}) : path_(std::move(path)) {}

  // Adds some of what is new to `unread`, and returns whether there was any. A file is ignored if
  // it is neither the user's nor root's, or has not changed since before the program began.
  bool ReadMore(const ListingScope& scope, uint64_t up_to = UINT64_MAX);

  const std::string& path() const { return path_; }
  // Whether `unread` begins with the file's first byte, as it does again if the file is replaced.
  bool is_at_start() const { return unread.size() == offset_; }

  std::string unread;

 private:
  std::string path_;
  uint64_t inode_ = 0;
  uint64_t offset_ = 0;
};

// Appends to a file in a directory that anyone may write to, and so follows no link.
Status AppendToOwnFile(const std::string& path, std::string_view text, bool truncate);

}  // namespace vmp::internal
