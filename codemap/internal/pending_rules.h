// Most code is never sampled, so working out all of its rules in advance wastes time. A region may
// instead be added with its rules pending. They are then attached a part at a time, as walks need
// them.
#pragma once

#include <forward_list>
#include <memory>

#include "codemap/internal/range_tree.h"
#include "codemap/internal/table_data.h"
#include "codemap/unwind_table.h"

namespace vmp::internal {

// The rules for some of a region's code, by offset in that part. An empty table says that the part
// has been looked at, and has no rules.
struct RulePart {
  CodeOffset start{};
  size_t size = 0;
  UnwindTable rules;
};

// A rule that was read for a single use, and where its expressions are.
struct LooseRule {
  UnwindRule rule;
  Expressions expressions;
};

// Knows a pending region's rules. It is immutable, and any thread may use it.
class RuleSource {
 public:
  virtual ~RuleSource() = default;

  // Returns the part that holds `offset`, such as its function. Parts never overlap. This
  // allocates, and may be slow.
  virtual RulePart ImportPartAround(CodeOffset offset) const = 0;

  // Reads one rule, for a walk that cannot wait for the import. Returns false if there is none.
  // Async-signal-safe.
  virtual bool ReadRule(CodeOffset offset, LooseRule& out) const = 0;
};

// The parts that have been attached to one pending region.
//
// Invariant: a part is complete before the tree publishes it, and lasts as long as the region.
class PendingRules {
 public:
  struct Attached : RangeTree::Item {
    RulePart part;
    const TableData* table = nullptr;  // Of `part.rules`. Null if that is empty.
  };

  explicit PendingRules(std::shared_ptr<const RuleSource> source) : source_(std::move(source)) {}

  const RuleSource& source() const { return *source_; }

  // Returns null while the rules at `offset` are pending. Async-signal-safe, under an epoch pin.
  const Attached* Find(CodeOffset offset) const {
    const Attached* last = LastUpTo(Raw(offset));
    return last != nullptr && Raw(offset) - Raw(last->part.start) < last->part.size ? last
                                                                                    : nullptr;
  }

  // For the registry's writer. Does nothing if another thread has attached the same code first.
  void Attach(Attached attached, Epochs& epochs) {
    const size_t start = Raw(attached.part.start);
    const Attached* last = LastUpTo(start + attached.part.size - 1);
    if (last != nullptr && Raw(last->part.start) + last->part.size > start) return;
    parts_.push_front(std::move(attached));
    by_offset_.PublishWith({Address(start), &parts_.front()}, epochs.current());
    epochs.Advance();
    by_offset_.Reclaim(epochs.OldestPinned());
  }

  // As in RangeTree. The parts that are attached stay so, and are leaked.
  void AbandonDraft() {
    std::construct_at(&parts_);
    by_offset_.AbandonDraft();
  }

 private:
  const Attached* LastUpTo(size_t offset) const {
    return static_cast<const Attached*>(by_offset_.Floor(Address(offset)).item);
  }

  std::shared_ptr<const RuleSource> source_;
  std::forward_list<Attached> parts_;
  RangeTree by_offset_;
};

}  // namespace vmp::internal
