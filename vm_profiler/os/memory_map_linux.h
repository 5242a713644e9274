// Lists a process's mappings. It is all in this header, so that an adapter can use it without the
// library exporting it.
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <span>
#include <string_view>

#include "vm_profiler/os/mapped_range.h"

namespace vmp::internal {

inline constexpr const char* kOwnMemoryMap = "/proc/self/maps";

// A line is "start-end permissions offset device inode path".
inline MappedRange ParseMappedRange(std::string_view line) {
  const auto take_field = [&line](char separator) {
    const std::string_view field = line.substr(0, line.find(separator));
    line.remove_prefix(std::min(line.size(), line.find_first_not_of(separator, field.size())));
    return field;
  };
  const auto take_number = [&take_field](char separator, int base = 16) {
    const std::string_view digits = take_field(separator);
    uint64_t number = 0;
    std::from_chars(digits.begin(), digits.end(), number, base);
    return number;
  };
  const Address start(take_number('-'));
  const Address end(take_number(' '));
  const std::string_view permissions = take_field(' ');
  const uint64_t file_offset = take_number(' ');
  take_field(' ');
  const uint64_t inode = take_number(' ', 10);
  return {{start, end - start},
          permissions.starts_with('r'),
          permissions.find('x') != std::string_view::npos,
          file_offset,
          inode,
          line};
}

// Calls `visit` with each mapping in ascending order, for as long as that returns true. `line` is
// room for one line of the file. Visits nothing if the file cannot be opened.
//
// This may run within malloc. So it neither locks nor allocates, and it makes raw system calls
// because the usual ones are cancellation points.
void ForEachMappedRange(const char* maps_file, std::span<char> line, const auto& visit) {
  struct File {
    ~File() {
      if (descriptor >= 0) syscall(SYS_close, descriptor);
    }
    int64_t descriptor;
  };
  const File file{syscall(SYS_openat, AT_FDCWD, maps_file, O_RDONLY | O_CLOEXEC)};
  if (file.descriptor < 0) return;
  std::array<char, 512> block;
  size_t line_size = 0;
  for (int64_t size = 0;
       (size = syscall(SYS_read, file.descriptor, block.data(), block.size())) > 0;) {
    for (const char byte : std::string_view(block.data(), static_cast<size_t>(size))) {
      if (byte != '\n') {
        if (line_size < line.size()) line[line_size++] = byte;
        continue;
      }
      if (!visit(ParseMappedRange({line.data(), line_size}))) return;
      line_size = 0;
    }
  }
}

struct MappingAround {
  AddressRange range;
  Address end_of_previous;
};

// Finds the mapping of this process that holds an address. It may run within malloc.
inline std::optional<MappingAround> FindOwnMapping(Address address) {
  std::array<char, 64> line_without_path;
  std::optional<MappingAround> found;
  Address end_of_previous;
  ForEachMappedRange(kOwnMemoryMap, line_without_path, [&](const MappedRange& mapped) {
    if (mapped.range.Contains(address)) found = {mapped.range, end_of_previous};
    end_of_previous = mapped.range.end();
    return end_of_previous <= address;
  });
  return found;
}

}  // namespace vmp::internal
