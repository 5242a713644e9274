// The syntax tree. Its tokens point into the source text.
#pragma once

#include <vector>

#include "jit_test_vm/language/lexer.h"

namespace jit_test_vm {

struct Expression {
  enum class Kind : uint8_t {
    kInteger,
    kName,
    kUnary,   // `token` is the operator.
    kBinary,  // `token` is the operator.
    kCall,    // The operands are the callee and then the arguments.
  };

  Kind kind;
  Token token;
  std::vector<Expression> operands;
};

struct Statement {
  enum class Kind : uint8_t { kLet, kAssign, kIf, kWhile, kReturn, kEvaluate };

  Kind kind;
  Token token;  // For kLet and kAssign, the name.
  Expression value;
  std::vector<Statement> body;
  std::vector<Statement> otherwise;
};

struct FunctionSyntax {
  Token name;
  std::vector<Token> parameters;
  std::vector<Statement> body;
  SourcePosition end;
};

// The first function is the top level of the file. Throws CompileError.
std::vector<FunctionSyntax> Parse(const std::vector<Token>& tokens);

}  // namespace jit_test_vm
