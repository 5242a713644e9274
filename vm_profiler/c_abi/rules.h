// Unwind rules in their C form.
#pragma once

#include <optional>

#include "codemap/unwind_table.h"
#include "vm_profiler/vmp.h"

struct vmp_rules : vmp::UnwindTable {};  // NOLINT(readability-identifier-naming)

namespace vmp::internal {

// Both are for use within AtBoundary.
UnwindRule ReadRule(const vmp_rule* given);
Status WriteRule(const std::optional<UnwindRule>& rule, vmp_rule* out);

}  // namespace vmp::internal
