#include "vm_profiler/link/runtimes.h"

#include <fnmatch.h>

#include <algorithm>

namespace vmp::internal {

const Runtime* FindRuntime(const char* file_name) {
  const auto matches = [file_name](const char* pattern) {
    return pattern != nullptr && fnmatch(pattern, file_name, 0) == 0;
  };
  for (const Runtime& runtime : kRuntimes) {
    if (std::ranges::any_of(runtime.files, matches)) return &runtime;
  }
  return nullptr;
}

}  // namespace vmp::internal
