#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "codemap/unwind_rule.h"

namespace vmp {

inline void PrintTo(const UnwindRule& rule, std::ostream* out) { *out << ToString(rule); }
inline void PrintTo(Address address, std::ostream* out) { *out << ToHex(address.value()); }

// For a Status or a Result.
MATCHER(IsOk, "succeeds") {
  if (!arg.ok()) *result_listener << "which failed with: " << arg.error().message;
  return arg.ok();
}

MATCHER_P(FailsWith, text, "fails with a message containing " + testing::PrintToString(text)) {
  if (arg.ok()) return false;
  *result_listener << "whose message is: " << arg.error().message;
  return arg.error().message.find(text) != std::string::npos;
}

}  // namespace vmp
