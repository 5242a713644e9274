#include "codemap/region.h"

namespace vmp {

std::string_view ToString(Tier tier) {
  switch (tier) {
    case Tier::kNative:
      return "native";
    case Tier::kInterpreted:
      return "interpreted";
    case Tier::kBaseline:
      return "baseline";
    case Tier::kOptimized:
      return "optimized";
    case Tier::kStub:
      return "stub";
    case Tier::kJit:
      return "jit";
  }
  return "unknown";
}

}  // namespace vmp
