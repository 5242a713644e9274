#pragma once

#include <optional>

#include "codemap/region.h"
#include "vm_profiler/target/target.h"

namespace vmp::internal {

// Finds the code that signal handlers return to, and gives it a rule. Returns nothing on a CPU
// where that code has unwind data of its own.
std::optional<Region> FindSignalTrampoline(Target& target, std::span<const LoadedImage> images);

}  // namespace vmp::internal
