#pragma once

#include <algorithm>
#include <string_view>

namespace vmp::internal {

// Whether a symbol is in one of the schemes of C++ and Rust.
inline bool IsMangled(std::string_view symbol) {
  return symbol.starts_with("_Z") || symbol.starts_with("_R");
}

// Drops a symbol's version, and the suffix that a compiler gives to a part or a clone of a
// function, such as ".cold". Async-signal-safe.
inline std::string_view WithoutSuffixes(std::string_view symbol) {
  for (const char* suffix :
       {"@", ".cold", ".constprop.", ".isra.", ".part.", ".lto_priv.", ".llvm."})
    symbol.remove_suffix(symbol.size() - std::min(symbol.size(), symbol.find(suffix)));
  return symbol;
}

}  // namespace vmp::internal
