#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "vm_profiler/images/symbol_names.h"

namespace vmp::internal {

// Demangles a symbol, without its suffixes or the hash that ends a Rust name.
std::string DisplayName(std::string_view symbol);

}  // namespace vmp::internal
