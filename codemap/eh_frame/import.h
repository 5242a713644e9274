#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "codemap/result.h"
#include "codemap/unwind_table.h"

namespace vmp {

struct ImportedRules {
  UnwindTable rules;
  // One for each function or row that was malformed. Its code is a gap in the table.
  std::vector<Error> skipped;
};

// Rules for part of the code, by offset in that part.
struct PlacedRules {
  AddressRange range;
  UnwindTable rules;
};

// Turns DWARF call frame information into the rules for `code`. Functions outside `code` are
// ignored. The bytes may be a copy: `section_address` is where they were, which their pc-relative
// pointers depend on. Fails if the section is malformed and yields no rule at all.
//
// Each of `fallbacks`, which may not use expressions, is taken if no function overlaps it.
Result<ImportedRules> ImportEhFrame(std::span<const uint8_t> section, Address section_address,
                                    AddressRange code, std::span<const PlacedRules> fallbacks = {});

}  // namespace vmp
