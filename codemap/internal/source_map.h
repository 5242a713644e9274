#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "codemap/region.h"
#include "codemap/result.h"

namespace vmp::internal {

// Maps a region's offsets to source frames. It is a view of the bytes that Pack returns: a header,
// the function's name, the position rows, the inlined calls, and the text of those. To save memory,
// each column of the rows takes only as many bytes as its largest value needs.
class SourceMap {
 public:
  static Status Check(const Region& region);
  static std::string Pack(const Region& region);
  // The reverse of Pack, for bytes that cannot be trusted. The result has only a function,
  // positions and inlined calls, and has still to pass Check.
  static std::optional<Region> Unpack(std::string_view packed, std::string_view file);

  SourceMap(std::string_view packed, std::string_view file);

  std::string_view name() const { return packed_.substr(sizeof header_, header_.name_size); }
  std::string_view file() const { return file_; }
  // Returns the frames at `offset`: the region's own function first, then those inlined into it.
  std::vector<SourceFrame> Expand(CodeOffset offset) const;

  // The same frames one at a time, from the innermost, as views. These two are async-signal-safe.
  struct FrameView {
    std::string_view name;
    std::string_view file;
    uint32_t first_line = 0;
    SourcePosition position;
    InlinedCallIndex inlined_call = InlinedCallIndex::kNone;
  };
  FrameView InnermostFrameAt(CodeOffset offset) const;
  // Gives nothing for the region's own function.
  std::optional<FrameView> CallerOf(const FrameView& frame) const;

 private:
  using Columns = std::array<uint32_t, 4>;
  struct Header {
    uint32_t line, name_size, row_count, call_count;
    std::array<uint8_t, std::tuple_size_v<Columns>> widths;
  };
  // The callee's name is at `text_at` in the text, and its file follows that.
  struct PackedCall {
    uint32_t text_at, name_size, file_size, line;
    SourcePosition call_site;
    InlinedCallIndex caller;
  };

  size_t row_size() const;
  size_t rows_at() const { return sizeof header_ + header_.name_size; }
  size_t calls_at() const { return rows_at() + header_.row_count * row_size(); }
  size_t text_at() const { return calls_at() + header_.call_count * sizeof(PackedCall); }
  PositionRow Row(size_t index) const;
  PackedCall PackedCallAt(size_t index) const;
  InlinedCall Call(size_t index) const;
  FrameView FrameOf(InlinedCallIndex inlined_call, SourcePosition position) const;

  Header header_{};
  std::string_view packed_;
  std::string_view file_;
};

}  // namespace vmp::internal
