#pragma once

#include <cstdint>
#include <string_view>

#include "codemap/address.h"

namespace vmp::internal {

struct MappedRange {
  AddressRange range;
  bool is_readable = false;
  bool is_executable = false;
  uint64_t file_offset = 0;
  uint64_t inode = 0;
  // Such as "/usr/lib/libc.so.6" or "[vdso]". It is cut short if the line's buffer is too small.
  std::string_view path;
};

}  // namespace vmp::internal
