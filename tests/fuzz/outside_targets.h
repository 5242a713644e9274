// The targets for what `vmp` reads from a process that it records.
#pragma once

#include "tests/fuzz/targets.h"

namespace vmp::fuzz {

std::vector<Target> OutsideTargets();

}  // namespace vmp::fuzz
