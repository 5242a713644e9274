#pragma once

#include <string_view>

namespace vmp::internal {

// Returns the name of a sanitizer or a heap tracker that has taken over malloc, or nothing.
std::string_view FindMallocTracker();

}  // namespace vmp::internal
