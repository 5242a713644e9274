#pragma once

#include <string>
#include <string_view>

#include "codemap/region.h"
#include "codemap/result.h"

namespace jit_test_vm {

using vmp::SourcePosition;

// "file:line:column: message"
inline vmp::Error ScriptError(const std::string& file, SourcePosition at,
                              const std::string& message) {
  return vmp::InvalidArgument(file + ':' + std::to_string(at.line) + ':' +
                              std::to_string(at.column) + ": " + message);
}

inline std::string Quoted(std::string_view text) {
  return std::string("'").append(text).append("'");
}

// Thrown within the lexer, the parser and the bytecode compiler. CompileProgram catches it, long
// before any generated code runs.
struct CompileError {
  SourcePosition at;
  std::string message;
};

}  // namespace jit_test_vm
