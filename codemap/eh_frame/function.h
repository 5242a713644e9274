#pragma once

#include "codemap/eh_frame/import.h"
#include "codemap/eh_frame/records.h"

namespace vmp::internal {

// The rules for one function, whose size is under 4 GiB. What is malformed becomes a gap.
Result<UnwindTable> ImportFunction(const Fde& fde);

// ImportEhFrame, for records that have been read already. Of two at one address, the first is kept.
Result<ImportedRules> ImportFunctions(FdeList functions, AddressRange code,
                                      std::span<const PlacedRules> fallbacks);

}  // namespace vmp::internal
