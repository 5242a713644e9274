// A region's name and lines, in the forms that several tools take.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codemap/region.h"

namespace vmp::internal {

// Such as "fib [baseline]", on one line. The tier also keeps a name from being too short for perf.
std::string NameWithTier(const Region& region);

// As in a DWARF line table, inlined code has the file and the line of the innermost function.
struct LineRow {
  CodeOffset start;
  std::string_view file;  // It views the region, and is never empty.
  SourcePosition position;
  InlinedCallIndex inlined_call;
};

// Returns rows that cover the whole region, or none if it has nothing to say about its source.
std::vector<LineRow> LineRowsOf(const Region& region);

// The file of an inlined function or of the region's own, or a stand-in if that is not known.
std::string_view FileOf(const Region& region, InlinedCallIndex inlined_call);

}  // namespace vmp::internal
