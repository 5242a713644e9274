#include "codemap/internal/source_map.h"

#include <algorithm>
#include <utility>

namespace vmp::internal {
namespace {

bool IsNoneOrBelow(InlinedCallIndex index, size_t limit) {
  return index == InlinedCallIndex::kNone || (Raw(index) >= 0 && std::cmp_less(Raw(index), limit));
}

}  // namespace

Status SourceMap::Check(size_t region_size) const {
  for (size_t i = 0; i < inlined_calls.size(); ++i) {
    if (!IsNoneOrBelow(inlined_calls[i].caller, i)) {
      return InvalidArgument("the caller of inlined call " + std::to_string(i) +
                             " does not come before it in the list");
    }
  }
  for (size_t i = 0; i < positions.size(); ++i) {
    const PositionRow& row = positions[i];
    const auto fail = [&row](const char* problem) {
      return InvalidArgument("the position at offset " + ToHex(Raw(row.start)) + problem);
    };
    if (Raw(row.start) >= region_size) return fail(" is past the end");
    if (i > 0 && row.start <= positions[i - 1].start) return fail(" is out of order");
    if (!IsNoneOrBelow(row.inlined_call, inlined_calls.size())) {
      return fail(" names an inlined call that is not in the list");
    }
  }
  return {};
}

std::vector<SourceFrame> SourceMap::Expand(CodeOffset offset) const {
  const auto after = std::ranges::upper_bound(positions, offset, {}, &PositionRow::start);
  if (after == positions.begin()) return {{function, {function.line}}};

  std::vector<SourceFrame> frames;
  SourcePosition position = after[-1].position;
  for (InlinedCallIndex index = after[-1].inlined_call; index != InlinedCallIndex::kNone;) {
    const InlinedCall& call = inlined_calls[static_cast<size_t>(index)];
    frames.push_back({call.callee, position});
    position = call.call_site;
    index = call.caller;
  }
  frames.push_back({function, position});
  std::ranges::reverse(frames);
  return frames;
}

}  // namespace vmp::internal
