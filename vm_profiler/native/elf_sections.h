#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace vmp::internal {

struct ElfSection {
  std::string_view name;
  uint64_t file_address = 0;
  uint64_t alignment = 0;
  bool is_note = false;
  std::span<const uint8_t> contents;
};

// The sections that have contents in `file`, or none if it is not ELF. This avoids libelf so that
// the walker and its native rules need no library.
std::vector<ElfSection> ReadElfSections(std::span<const uint8_t> file);

}  // namespace vmp::internal
