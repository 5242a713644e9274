#include "codemap/internal/source_map.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <utility>

namespace vmp::internal {
namespace {

bool IsNoneOrBelow(InlinedCallIndex index, size_t limit) {
  return index == InlinedCallIndex::kNone || (Raw(index) >= 0 && std::cmp_less(Raw(index), limit));
}

}  // namespace

Status SourceMap::Check(const Region& region) {
  const std::vector<PositionRow>& positions = region.positions;
  const std::vector<InlinedCall>& inlined_calls = region.inlined_calls;
  if (region.function.name.size() > kLongestRegionName)
    return InvalidArgument("its name is longer than 1 MiB");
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
    if (Raw(row.start) >= region.range.size) return fail(" is past the end");
    if (i > 0 && row.start <= positions[i - 1].start) return fail(" is out of order");
    if (!IsNoneOrBelow(row.inlined_call, inlined_calls.size())) {
      return fail(" names an inlined call that is not in the list");
    }
  }
  return {};
}

std::string SourceMap::Pack(const Region& region) {
  static_assert(std::endian::native == std::endian::little);
  const SourceFunction& function = region.function;
  const auto columns_of = [&function](const PositionRow& row) {
    return Columns{Raw(row.start), row.position.line - function.line, row.position.column,
                   static_cast<uint32_t>(Raw(row.inlined_call) + 1)};
  };
  Header header{function.line,
                static_cast<uint32_t>(function.name.size()),
                static_cast<uint32_t>(region.positions.size()),
                {}};
  Columns used_bits{};
  for (const PositionRow& row : region.positions)
    std::ranges::transform(columns_of(row), used_bits, used_bits.begin(), std::bit_or());
  std::ranges::transform(used_bits, header.widths.begin(), [](uint32_t bits) {
    return static_cast<uint8_t>((std::bit_width(bits) + 7) / 8);
  });

  std::string packed(
      sizeof header + function.name.size() + region.positions.size() * sizeof(Columns), 0);
  std::memcpy(packed.data(), &header, sizeof header);
  char* next = std::ranges::copy(function.name, &packed[sizeof header]).out;
  for (const PositionRow& row : region.positions) {
    const Columns columns = columns_of(row);
    for (size_t i = 0; i < columns.size(); next += header.widths[i++])
      std::memcpy(next, &columns[i], sizeof columns[i]);
  }
  packed.resize(static_cast<size_t>(next - packed.data()));
  return packed;
}

SourceMap::SourceMap(const char* packed, std::string_view file,
                     std::span<const InlinedCall> inlined_calls)
    : file_(file), inlined_calls_(inlined_calls) {
  std::memcpy(&header_, packed, sizeof header_);
  name_ = {packed + sizeof header_, header_.name_size};
}

PositionRow SourceMap::Row(size_t index) const {
  const size_t row_size = std::accumulate(header_.widths.begin(), header_.widths.end(), size_t{0});
  const char* next = name_.data() + name_.size() + index * row_size;
  Columns columns{};
  for (size_t i = 0; i < columns.size(); next += header_.widths[i++])
    std::memcpy(&columns[i], next, header_.widths[i]);
  return {CodeOffset{columns[0]},
          {header_.line + columns[1], columns[2]},
          static_cast<InlinedCallIndex>(columns[3] - 1)};
}

std::vector<SourceFrame> SourceMap::Expand(CodeOffset offset) const {
  PositionRow row{{}, {header_.line}};
  for (size_t low = 0, high = header_.row_count; low < high;) {
    const size_t middle = std::midpoint(low, high);
    if (const PositionRow tried = Row(middle); tried.start <= offset) {
      row = tried;
      low = middle + 1;
    } else {
      high = middle;
    }
  }

  std::vector<SourceFrame> frames;
  SourcePosition position = row.position;
  for (InlinedCallIndex index = row.inlined_call; index != InlinedCallIndex::kNone;) {
    const InlinedCall& call = inlined_calls_[static_cast<size_t>(index)];
    frames.push_back({call.callee, position});
    position = call.call_site;
    index = call.caller;
  }
  frames.push_back({{std::string(name_), std::string(file_), header_.line}, position});
  std::ranges::reverse(frames);
  return frames;
}

}  // namespace vmp::internal
