#pragma once

#include "jit_test_vm/runtime/options.h"

namespace jit_test_vm {

// Replaces the rules that were emitted with a region's code by inferred or corrupt ones, if `kind`
// asks for that.
vmp::Status ReplaceRules(Rules kind, std::span<const uint8_t> code, vmp::Region& region);

}  // namespace jit_test_vm
