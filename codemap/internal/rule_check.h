#pragma once

#include <optional>
#include <string>

#include "codemap/unwind_rule.h"

namespace vmp::internal {

// Says why `rule` cannot describe any real frame, in a table with so many expressions.
std::optional<std::string> FindNonsense(const UnwindRule& rule, size_t expression_count);

}  // namespace vmp::internal
