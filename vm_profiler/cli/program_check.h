#pragma once

#include <span>
#include <string>

#include "codemap/result.h"

namespace vmp::cli {

// Looks a command up as a shell would. Fails if it is missing, or if the loader would not preload
// the profiler into it.
Result<std::string> FindProfilableProgram(const std::string& command);

// Whether a program names, among its own libraries, one whose name begins so.
bool NeedsLibrary(const std::string& path, std::string_view prefix);

// Whether an ELF file has the profiler linked into it, rather than being the shared library.
bool HasOwnProfiler(const std::string& path, std::span<const uint8_t> file);

}  // namespace vmp::cli
