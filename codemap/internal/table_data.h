#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "codemap/internal/packed_rule.h"
#include "codemap/internal/published.h"
#include "codemap/unwind_table.h"

namespace vmp::internal {

struct TableData;

struct RareRule {
  bool operator==(const RareRule& other) const {
    return rule == other.rule && rule.provenance == other.rule.provenance;
  }

  UnwindRule rule;
  const TableData* table = nullptr;  // For its expressions.
};

// The inside of an UnwindTable. Immutable once built, so any thread or handler may read it.
struct TableData {
  // Async-signal-safe.
  PackedRule Find(CodeOffset offset) const {
    const auto after = std::ranges::upper_bound(starts, offset);
    if (after == starts.begin()) return {};
    return rules[static_cast<size_t>(after - starts.begin()) - 1];
  }
  UnwindRule Unpack(PackedRule rule) const {
    return rule.is_common() ? rule.Unpack() : rare_rules[rule.rare_index()].rule;
  }
  // One of its rules, in a form that can be used without it. Async-signal-safe.
  PackedRule Bind(PackedRule rule) const {
    return rule.is_common() ? rule : PackedRule::Bound(&rare_rules[rule.rare_index()]);
  }
  bool operator==(const TableData& other) const {
    return hash == other.hash && starts == other.starts && rules == other.rules &&
           rare_rules == other.rare_rules && expressions == other.expressions;
  }

  PublishedTable published;
  size_t hash = 0;
  std::vector<CodeOffset> starts;  // Ascending. rules[i] holds from starts[i] to starts[i + 1].
  std::vector<PackedRule> rules;
  std::vector<RareRule> rare_rules;
  std::vector<std::vector<uint8_t>> expressions;
  std::vector<AddressRange> expression_ranges;  // For `published`.
};

struct TableAccess {
  // Null for a table with no rules.
  static const TableData* DataOf(const UnwindTable& table) { return table.data_.get(); }
};

// Where the DWARF expressions of a rule are. For a rule in a table, an ExpressionId is an index
// into the table's list. For one that was read straight from unwind data, the id is the offset in
// `unwind_data` of the expression's length, which the expression follows.
struct Expressions {
  const TableData* table = nullptr;
  std::span<const uint8_t> unwind_data;
};

}  // namespace vmp::internal
