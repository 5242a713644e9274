#pragma once

#include <functional>
#include <optional>
#include <ostream>
#include <string>

#include "codemap/result.h"

namespace vmp::internal {

// Checks that ReplaceFile could create its output, without leaving any file behind.
Status CheckReplaceable(const std::string& path);

// Writes a temporary file beside `path` and then renames it, so that nobody sees a partial file. A
// symbolic link is followed, and a pipe or a device is written in place. A file that is replaced
// keeps its permissions. What another user has put in a shared directory is never followed, written
// to or taken as a model.
Status ReplaceFile(const std::string& path, const std::function<Status(std::ostream&)>& write);

// Writes all of `text`, or else sets errno. `offset` is where it will go, if the file is a regular
// one. A write past the limit on file sizes is refused here, or the kernel's signal would kill the
// host.
bool WriteAll(int file, std::string_view text, std::optional<uint64_t> offset);

}  // namespace vmp::internal
