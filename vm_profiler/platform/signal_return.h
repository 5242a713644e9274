#pragma once

#include <optional>

#include "codemap/region.h"

namespace vmp::internal {

// The code that signal handlers return to, with its rule, where it has no unwind data of its own.
std::optional<Region> FindSignalTrampoline();

}  // namespace vmp::internal
