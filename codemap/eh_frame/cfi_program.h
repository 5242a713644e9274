#pragma once

#include <vector>

#include "codemap/eh_frame/records.h"
#include "codemap/unwind_table.h"

namespace vmp::internal {

struct CfiRow {
  Address start;
  UnwindRule rule;
};

// Runs a function's call frame instructions, and replaces `rows` with its rules: at ascending
// addresses within the function. Expressions that no simpler rule matches go into `expressions`.
Status RunCfiProgram(const Fde& fde, UnwindTableBuilder& expressions, std::vector<CfiRow>& rows);

// Runs the instructions only as far as `address`, and gives the rule there. Each of its
// ExpressionIds is an offset in the section: see Expressions. Returns false if the instructions are
// malformed. Async-signal-safe.
bool SeekCfiRule(const Fde& fde, Address section_address, Address address, UnwindRule& rule);

}  // namespace vmp::internal
