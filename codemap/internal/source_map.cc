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
                static_cast<uint32_t>(region.inlined_calls.size()),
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

  std::string text;
  for (const auto& [callee, call_site, caller] : region.inlined_calls) {
    const PackedCall call{static_cast<uint32_t>(text.size()),
                          static_cast<uint32_t>(callee.name.size()),
                          static_cast<uint32_t>(callee.file.size()),
                          callee.line,
                          call_site,
                          caller};
    packed.append(reinterpret_cast<const char*>(&call), sizeof call);
    text.append(callee.name).append(callee.file);
  }
  packed += text;
  return packed;
}

std::optional<Region> SourceMap::Unpack(std::string_view packed, std::string_view file) {
  if (packed.size() < sizeof(Header)) return std::nullopt;
  const SourceMap map(packed, file);
  const Header& header = map.header_;
  // Rows start at different offsets, so only a single row can take up no bytes.
  if (std::ranges::max(header.widths) > sizeof(Columns::value_type) ||
      map.text_at() > packed.size() || (header.row_count > 1 && header.widths[0] == 0))
    return std::nullopt;

  Region region{.function = {std::string(map.name()), std::string(file), header.line}};
  for (size_t i = 0; i < header.row_count; ++i) region.positions.push_back(map.Row(i));
  size_t text_size = 0;
  for (size_t i = 0; i < header.call_count; ++i) {
    const PackedCall call = map.PackedCallAt(i);
    if (call.text_at != text_size) return std::nullopt;
    text_size += size_t{call.name_size} + call.file_size;
    if (text_size > packed.size() - map.text_at()) return std::nullopt;
    region.inlined_calls.push_back(map.Call(i));
  }
  return region;
}

SourceMap::SourceMap(std::string_view packed, std::string_view file)
    : packed_(packed), file_(file) {
  std::memcpy(&header_, packed.data(), sizeof header_);
}

size_t SourceMap::row_size() const {
  return std::accumulate(header_.widths.begin(), header_.widths.end(), size_t{0});
}

SourceMap::PackedCall SourceMap::PackedCallAt(size_t index) const {
  PackedCall call;
  std::memcpy(static_cast<void*>(&call), &packed_[calls_at() + index * sizeof call], sizeof call);
  return call;
}

InlinedCall SourceMap::Call(size_t index) const {
  const PackedCall call = PackedCallAt(index);
  const std::string_view text = packed_.substr(text_at() + call.text_at);
  return {{std::string(text.substr(0, call.name_size)),
           std::string(text.substr(call.name_size, call.file_size)), call.line},
          call.call_site,
          call.caller};
}

PositionRow SourceMap::Row(size_t index) const {
  const char* next = packed_.data() + rows_at() + index * row_size();
  Columns columns{};
  for (size_t i = 0; i < columns.size(); next += header_.widths[i++])
    std::memcpy(&columns[i], next, header_.widths[i]);
  return {CodeOffset{columns[0]},
          {header_.line + columns[1], columns[2]},
          static_cast<InlinedCallIndex>(columns[3] - 1)};
}

SourceMap::FrameView SourceMap::FrameOf(InlinedCallIndex inlined_call,
                                        SourcePosition position) const {
  if (inlined_call == InlinedCallIndex::kNone) return {name(), file_, header_.line, position};
  const PackedCall call = PackedCallAt(static_cast<size_t>(inlined_call));
  const std::string_view text = packed_.substr(text_at() + call.text_at);
  return {text.substr(0, call.name_size), text.substr(call.name_size, call.file_size), call.line,
          position, inlined_call};
}

SourceMap::FrameView SourceMap::InnermostFrameAt(CodeOffset offset) const {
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
  return FrameOf(row.inlined_call, row.position);
}

std::optional<SourceMap::FrameView> SourceMap::CallerOf(const FrameView& frame) const {
  if (frame.inlined_call == InlinedCallIndex::kNone) return std::nullopt;
  const PackedCall call = PackedCallAt(static_cast<size_t>(frame.inlined_call));
  return FrameOf(call.caller, call.call_site);
}

std::vector<SourceFrame> SourceMap::Expand(CodeOffset offset) const {
  std::vector<SourceFrame> frames;
  for (std::optional frame = InnermostFrameAt(offset); frame; frame = CallerOf(*frame)) {
    frames.push_back(
        {{std::string(frame->name), std::string(frame->file), frame->first_line}, frame->position});
  }
  std::ranges::reverse(frames);
  return frames;
}

}  // namespace vmp::internal
