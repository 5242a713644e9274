#pragma once

#include <optional>
#include <string>

#include "codemap/unwind_table.h"

namespace vmp::internal {

// Says why `rule` cannot describe any real frame, in a table with so many expressions.
std::optional<std::string> FindNonsense(const UnwindRule& rule, size_t expression_count);

struct BuilderAccess {
  // Like Add, but nonsense is returned, and does not fail the table.
  static std::optional<std::string> TryAdd(UnwindTableBuilder& builder, CodeOffset start,
                                           const UnwindRule& rule);
};

}  // namespace vmp::internal
