#pragma once

#include <functional>
#include <ostream>
#include <string>

#include "codemap/result.h"

namespace vmp::internal {

// Whether ReplaceFile could begin. Leaves nothing behind.
Status CheckReplaceable(const std::string& path);

// Writes beside `path` and then renames, so that nobody sees a part of the file. A symbolic link is
// followed, and a pipe or a device is written in place.
Status ReplaceFile(const std::string& path, const std::function<Status(std::ostream&)>& write);

}  // namespace vmp::internal
