// Reads saved profiles, ours and other tools'. No file is trusted.
#pragma once

#include <istream>
#include <stdexcept>
#include <string_view>

#include "codemap/result.h"
#include "vm_profiler/profile.h"

namespace vmp::internal {

// Of a file's contents, after decompression.
inline constexpr size_t kLargestProfileFile = size_t{256} << 20;

// Tells the format from the contents, which may be gzipped. An error does not name the file.
Result<Profile> ReadProfile(std::istream& in);

// These two throw BadProfile.
Profile ReadFolded(std::string_view text);
Profile ReadPprof(std::string_view bytes);

struct BadProfile : std::runtime_error {
  using runtime_error::runtime_error;
};

}  // namespace vmp::internal
