#pragma once

#include "jit_test_vm/runtime/options.h"

namespace jit_test_vm {

// Swaps the rules that were emitted with a region's code for the kind that was asked for.
vmp::Status ReplaceRules(Rules kind, std::span<const uint8_t> code, vmp::Region& region);

}  // namespace jit_test_vm
