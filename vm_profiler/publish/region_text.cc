#include "vm_profiler/publish/region_text.h"

#include <algorithm>

namespace vmp::internal {

std::string NameWithTier(const Region& region) {
  std::string name = region.function.name;
  name.append(name.empty() ? "[" : " [").append(ToString(region.tier)) += ']';
  std::ranges::replace_if(name, [](char byte) { return static_cast<uint8_t>(byte) < ' '; }, ' ');
  return name;
}

std::string_view FileOf(const Region& region, InlinedCallIndex inlined_call) {
  const std::string& file =
      inlined_call == InlinedCallIndex::kNone
          ? region.function.file
          : region.inlined_calls[static_cast<size_t>(inlined_call)].callee.file;
  // The formats end a name at a NUL, and a list of names at an empty one.
  return file.empty() || file.front() == '\0' ? std::string_view("unknown") : file;
}

std::vector<LineRow> LineRowsOf(const Region& region) {
  constexpr InlinedCallIndex kOwn = InlinedCallIndex::kNone;
  std::vector<LineRow> rows;
  if (region.positions.empty() && region.function.line == 0) return rows;
  if (region.positions.empty() || region.positions.front().start != CodeOffset{})
    rows.push_back({{}, FileOf(region, kOwn), {region.function.line}, kOwn});
  for (const PositionRow& row : region.positions)
    rows.push_back({row.start, FileOf(region, row.inlined_call), row.position, row.inlined_call});
  return rows;
}

}  // namespace vmp::internal
