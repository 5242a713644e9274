#pragma once

#include <array>
#include <span>
#include <vector>

#include "codemap/region.h"
#include "codemap/result.h"

namespace vmp::internal {

// Maps a region's offsets to source frames. It is a view of the bytes that Pack makes: a header,
// the function's name, and the position rows, in which each column is only as wide as its values
// need.
class SourceMap {
 public:
  static Status Check(const Region& region);
  static std::string Pack(const Region& region);

  SourceMap(const char* packed, std::string_view file, std::span<const InlinedCall> inlined_calls);

  std::string_view name() const { return name_; }
  // The region's own function first, then those inlined at `offset`.
  std::vector<SourceFrame> Expand(CodeOffset offset) const;

 private:
  using Columns = std::array<uint32_t, 4>;
  struct Header {
    uint32_t line, name_size, row_count;
    std::array<uint8_t, std::tuple_size_v<Columns>> widths;
  };

  PositionRow Row(size_t index) const;

  Header header_{};
  std::string_view name_;
  std::string_view file_;
  std::span<const InlinedCall> inlined_calls_;
};

}  // namespace vmp::internal
