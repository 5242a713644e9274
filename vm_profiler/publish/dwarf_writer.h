#pragma once

#include "codemap/eh_frame/byte_writer.h"
#include "codemap/region.h"

namespace vmp::internal {

// The .debug_ sections of DWARF 4 that describe one region, with absolute addresses.
struct DwarfSections {
  ByteWriter abbrev;
  ByteWriter info;
  ByteWriter line;
  ByteWriter ranges;
};

// The sections are empty if the region says nothing of its source.
DwarfSections WriteDwarf(const Region& code, std::string_view name);

}  // namespace vmp::internal
