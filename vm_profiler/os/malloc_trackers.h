#pragma once

#include "codemap/result.h"

namespace vmp::internal {

// Fails if the system lets nothing stand in for malloc, or if a sanitizer or a heap tracker has
// taken that over.
Status CheckMallocCanBeHooked();

}  // namespace vmp::internal
