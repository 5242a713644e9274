#pragma once

#include <optional>
#include <span>

#include "codemap/eh_frame/import.h"
#include "vm_profiler/images/elf/elf_sections.h"

namespace vmp::internal {

// Rules for the code of a vDSO that has no unwind data, on a CPU whose kernels ship it so. `file`
// is its ELF image, which was loaded with `bias`.
std::optional<PlacedRules> RulesForBareVdso(const ElfSections& sections, Address bias);

}  // namespace vmp::internal
