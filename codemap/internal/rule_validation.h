#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "codemap/unwind_table.h"

namespace vmp::internal {

// Why a rule cannot describe any real frame. It is in two parts so that finding it allocates
// nothing.
struct RuleProblem {
  std::string ToString() const { return std::string(subject).append(" ").append(complaint); }

  std::string_view subject;  // Such as "the CFA" or "rbx".
  const char* complaint;
};

// Checks a rule for a table that has `expression_count` expressions. Async-signal-safe.
std::optional<RuleProblem> ValidateRule(const UnwindRule& rule, size_t expression_count);

struct BuilderAccess {
  // Like UnwindTableBuilder::Add, but returns an invalid rule's problem and leaves the table good.
  static std::optional<std::string> TryAdd(UnwindTableBuilder& builder, CodeOffset start,
                                           const UnwindRule& rule);
};

}  // namespace vmp::internal
