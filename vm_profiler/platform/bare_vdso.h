#pragma once

#include <optional>
#include <span>

#include "codemap/eh_frame/import.h"

namespace vmp::internal {

// Rules for the code of a vDSO that has no unwind data, on a CPU whose kernels ship it so. `file`
// is its ELF image, which was loaded with `bias`.
std::optional<PlacedRules> RulesForBareVdso(std::span<const uint8_t> file, Address bias);

}  // namespace vmp::internal
