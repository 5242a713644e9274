#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codemap/result.h"
#include "codemap/unwind_table.h"

namespace vmp {

// Writes the rules for `code` as an .eh_frame section, which ends in a record of zero length. Each
// stretch of code between gaps gets a CIE and an FDE. Interpreter slots have no form in DWARF, and
// are left out.
//
// With no `section_address`, the section holds absolute addresses, and so may be put anywhere. With
// one, it holds 32-bit distances as an ELF file's does, and must lie within 2 GiB of the code.
Result<std::vector<uint8_t>> ExportEhFrame(const UnwindTable& rules, AddressRange code,
                                           std::optional<Address> section_address = {});

}  // namespace vmp
