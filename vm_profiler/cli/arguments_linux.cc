#include "vm_profiler/cli/arguments.h"

namespace vmp::cli {

// Arguments and paths are both plain bytes here.
void UseUtf8Arguments(int& /*argc*/, char**& /*argv*/) {}
std::filesystem::path PathOfArgument(const std::string& path) { return path; }

}  // namespace vmp::cli
