#pragma once

#include <vector>

#include "codemap/region.h"
#include "codemap/result.h"

namespace vmp::internal {

// Maps a region's offsets to source frames.
struct SourceMap {
  Status Check(size_t region_size) const;
  // The region's own function first, then those inlined at `offset`.
  std::vector<SourceFrame> Expand(CodeOffset offset) const;

  SourceFunction function;
  std::vector<PositionRow> positions;
  std::vector<InlinedCall> inlined_calls;
};

}  // namespace vmp::internal
