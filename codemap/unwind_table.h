#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "codemap/result.h"
#include "codemap/unwind_rule.h"

namespace vmp {
namespace internal {
struct TableData;
class Registry;
struct BuilderAccess;
struct TableAccess;
}  // namespace internal

// The rules for one region, by offset. Immutable, cheap to copy, and usable from any thread.
class UnwindTable {
 public:
  // A row holds from its start to the next row's, and the last one to the end of the region.
  struct Row {
    CodeOffset start;
    std::optional<UnwindRule> rule;  // Empty in a gap, where no rule holds.
  };

  // Creates a table with no rules.
  UnwindTable() = default;

  size_t row_count() const;
  Row row(size_t index) const;
  std::optional<UnwindRule> RuleAt(CodeOffset offset) const;
  // Returns the rules for `size` bytes from `start`, with offsets that count from `start`.
  UnwindTable Slice(CodeOffset start, size_t size) const;

 private:
  friend class UnwindTableBuilder;
  friend class internal::Registry;
  friend struct internal::TableAccess;

  std::shared_ptr<const internal::TableData> data_;
};

// The rules that a frame goes through, in order. See codemap/layouts.h.
using Layout = std::vector<UnwindRule>;

// Builds an UnwindTable. Add the rows in ascending order of offset. The Add methods return no
// errors: Build reports the first mistake.
class UnwindTableBuilder {
 public:
  UnwindTableBuilder();
  UnwindTableBuilder(UnwindTableBuilder&&) noexcept;
  UnwindTableBuilder& operator=(UnwindTableBuilder&&) noexcept;
  ~UnwindTableBuilder();

  // `rule` holds for a thread that is about to execute the instruction at `start`.
  UnwindTableBuilder& Add(CodeOffset start, const UnwindRule& rule);
  // Adds a gap: no rule holds from `start` up to the next row.
  UnwindTableBuilder& AddGap(CodeOffset start);
  // Adds each state of `layout` at the corresponding offset.
  UnwindTableBuilder& Add(const Layout& layout, const std::vector<CodeOffset>& starts);
  // Copies a DWARF expression, for this table's rules to refer to.
  ExpressionId AddExpression(std::span<const uint8_t> bytes);

  // Returns the table, or the first mistake in it, and leaves the builder empty.
  Result<UnwindTable> Build();

 private:
  friend struct internal::BuilderAccess;

  class State;
  std::unique_ptr<State> state_;
};

}  // namespace vmp
