#pragma once

#include <string>
#include <vector>

#include "codemap/address.h"
#include "vm_profiler/platform/mapping.h"

namespace vmp::internal {

inline std::string_view FileName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// A program or library as it was loaded. Immutable, and still good for finding names after the
// library was unloaded or its file deleted.
struct Module {
  // The address that the ELF file, and tools such as addr2line, use for a place in the code.
  uint64_t FileAddress(CodeOffset offset) const { return code.start + Raw(offset) - bias; }

  std::string path;
  Address bias;
  AddressRange code;
  std::vector<uint8_t> build_id;
  Mapping file;  // Empty if the file was gone, or had been replaced by another build.
};

}  // namespace vmp::internal
