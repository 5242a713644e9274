#pragma once

#include "codemap/eh_frame/records.h"
#include "codemap/unwind_table.h"

namespace vmp::internal {

// The rules for one function, whose size is under 4 GiB. What is malformed becomes a gap.
Result<UnwindTable> ImportFunction(const Fde& fde);

}  // namespace vmp::internal
