#pragma once

#include <atomic>

#include "codemap/internal/pending_rules.h"

namespace vmp::test {

// Serves a finished table as pending rules, in parts of a fixed size.
class TableSource : public internal::RuleSource {
 public:
  static constexpr uint32_t kPartSize = 16;

  explicit TableSource(UnwindTable rules) : rules_(std::move(rules)) {}

  internal::RulePart ImportPartAround(CodeOffset offset) const override {
    ++imports;
    const CodeOffset start{Raw(offset) / kPartSize * kPartSize};
    return {start, kPartSize, rules_.Slice(start, kPartSize)};
  }

  bool ReadRule(CodeOffset offset, internal::LooseRule& out) const override {
    const std::optional<UnwindRule> rule = rules_.RuleAt(offset);
    if (rule) out = {*rule};
    return rule.has_value();
  }

  mutable std::atomic<int> imports = 0;

 private:
  UnwindTable rules_;
};

}  // namespace vmp::test
