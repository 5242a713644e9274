#include "vm_profiler/platform/bare_vdso.h"

namespace vmp::internal {

// The kernel describes this CPU's, and inference would make the walker depend on Zydis.
std::optional<PlacedRules> RulesForBareVdso(std::span<const uint8_t> /*file*/, Address /*bias*/) {
  return std::nullopt;
}

}  // namespace vmp::internal
