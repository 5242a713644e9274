#include "vm_profiler/images/elf/bare_vdso.h"

namespace vmp::internal {

// On this CPU the vDSO has unwind data, and inference would make the walker depend on Zydis.
std::optional<PlacedRules> RulesForBareVdso(const ElfSections& /*sections*/, Address /*bias*/) {
  return std::nullopt;
}

}  // namespace vmp::internal
