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

}  // namespace vmp::internal
