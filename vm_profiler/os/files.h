#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <ostream>
#include <string>

#include "codemap/result.h"

namespace vmp::internal {

// Checks that ReplaceWholeFile could create its output, without leaving any file behind.
Status CheckReplaceable(const std::string& path);

// Writes a temporary file beside `path` and then renames it, so that nobody sees a partial file. A
// symbolic link is followed, and a pipe or a device is written in place. A file that is replaced
// keeps its permissions. What another user has put in a shared directory is never followed, written
// to or taken as a model.
Status ReplaceWholeFile(const std::string& path, const std::function<Status(std::ostream&)>& write);

// Makes a new directory that is the user's alone, in the system's place for those, and returns its
// path.
Result<std::string> MakeTemporaryDirectory();

// The path that UTF-8 text names, and the reverse.
inline std::filesystem::path PathFromUtf8(std::string_view text) {
  return std::u8string(text.begin(), text.end());
}
inline std::string ToUtf8(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

// Writes all of `text`, or else sets errno. `offset` is where it will go, if the file is a regular
// one. A write past the limit on file sizes is refused here, or the kernel's signal would kill the
// host.
bool WriteAll(int file, std::string_view text, std::optional<uint64_t> offset);

}  // namespace vmp::internal
