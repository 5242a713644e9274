#pragma once

#include <string>

#include "codemap/result.h"
#include "vm_profiler/target/held_file.h"

namespace vmp::cli {

// Looks a command up as a shell would. Fails if it is missing or cannot be profiled. With
// `needs_agent`, it also fails if the loader would not preload one.
Result<std::string> FindProfilableProgram(const std::string& command, bool needs_agent);

// Whether a program names, among its own libraries, one whose name begins so.
bool NeedsLibrary(const std::string& path, std::string_view prefix);

// Whether an ELF file has the profiler linked into it, rather than being the shared library.
bool HasOwnProfiler(const std::string& path, const internal::HeldFile& file);

}  // namespace vmp::cli
