#pragma once

#include <span>
#include <vector>

#include "codemap/region.h"

namespace vmp::internal {

// What a JIT says of its code in an object file that it makes for a debugger.
struct JitObject {
  std::vector<Region> functions;  // With names and lines, but no rules.
  // The object's own copy of its unwind data may not have been relocated, so where there is a
  // loaded copy, that is the one to read.
  AddressRange loaded_eh_frame;
  std::vector<uint8_t> eh_frame;
};

// The result is empty if the bytes are not an object file. The folder for the system's file format
// defines this.
JitObject ReadJitObject(std::vector<uint8_t> bytes);

}  // namespace vmp::internal
