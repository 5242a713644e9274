#pragma once

#include <cstdint>

namespace vmp::internal {

// Says how a profile relates to the earlier ones of the same process.
enum class Continuity : uint8_t {
  kSameProgram,
  kNewProgram,  // An exec has taken the last program's memory with it.
};

}  // namespace vmp::internal
