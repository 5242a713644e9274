#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "jit_test_vm/language/script_error.h"

namespace jit_test_vm {

// An integer has only 63 bits, because it shares its word with a one-bit tag.
inline constexpr int64_t kMaxInteger = INT64_MAX >> 1;

struct Token {
  enum class Kind : uint8_t { kName, kInteger, kSymbol, kEnd };  // Keywords are symbols.

  Kind kind;
  std::string_view text;  // Points into the source.
  SourcePosition at;
  int64_t integer = 0;
};

// The last token is kEnd. Throws CompileError.
std::vector<Token> Tokenize(std::string_view source);

}  // namespace jit_test_vm
