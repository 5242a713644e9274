// The files in which JITs list their code for `perf`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "codemap/result.h"

namespace vmp::internal {

std::string PerfMapPath();
// The jitdump that the process has mapped, as its JIT must. Empty if there is none.
std::string FindJitdump();

// Reads a file as it grows. It keeps no descriptor open, since the program might close it.
class GrowingFile {
 public:
  explicit GrowingFile(std::string path = {}) : path_(std::move(path)) {}

  // Adds some of what is new to `unread`, and returns whether there was any. A file is ignored if
  // it is another user's, or has not changed since before this program began.
  bool ReadMore();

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
