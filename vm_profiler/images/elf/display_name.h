#pragma once

#include <string>
#include <string_view>

namespace vmp::internal {

// Whether a symbol is in one of the schemes of C++ and Rust.
inline bool IsMangled(std::string_view symbol) {
  return symbol.starts_with("_Z") || symbol.starts_with("_R");
}

// Demangles a symbol. It also drops the symbol's version, the hash that ends a Rust name, and the
// suffix that a compiler gives to a part or a clone of a function, such as ".cold".
std::string DisplayName(std::string_view symbol);

}  // namespace vmp::internal
