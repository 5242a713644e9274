#include <algorithm>
#include <array>

#include "jit_test_vm/language/syntax.h"

namespace jit_test_vm {
namespace {

// Zero for a token that is not a binary operator.
int Precedence(const Token& token) {
  static constexpr std::array<std::pair<std::string_view, int>, 13> kOperators = {{{"||", 1},
                                                                                   {"&&", 2},
                                                                                   {"==", 3},
                                                                                   {"!=", 3},
                                                                                   {"<", 4},
                                                                                   {"<=", 4},
                                                                                   {">", 4},
                                                                                   {">=", 4},
                                                                                   {"+", 5},
                                                                                   {"-", 5},
                                                                                   {"*", 6},
                                                                                   {"/", 6},
                                                                                   {"%", 6}}};
  const auto* found =
      std::ranges::find(kOperators, token.text, &std::pair<std::string_view, int>::first);
  return found != kOperators.end() ? found->second : 0;
}

Expression Combine(Expression::Kind kind, const Token& token, Expression first_operand) {
  Expression combined{kind, token};
  combined.operands.push_back(std::move(first_operand));
  return combined;
}

class Parser {
 public:
  explicit Parser(const std::vector<Token>& tokens) : next_(tokens.data()) {}

  std::vector<FunctionSyntax> ParseFile() {
    std::vector<FunctionSyntax> functions = {{{Token::Kind::kName, "(top level)", {1, 1}}}};
    while (next_->kind != Token::Kind::kEnd) {
      if (Accept("fn")) {
        functions.push_back(ParseFunction());
      } else {
        functions[0].body.push_back(ParseStatement());
      }
    }
    functions[0].end = next_->at;
    return functions;
  }

 private:
  // Limits the height of the syntax tree. The later passes recurse over it, and a taller one could
  // overflow their stack.
  class Nesting {
   public:
    explicit Nesting(Parser& parser) : parser_(parser), outer_depth_(parser.depth_) { Deepen(); }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { parser_.depth_ = outer_depth_; }

    void Deepen() {
      constexpr int kMaxDepth = 200;
      if (++parser_.depth_ > kMaxDepth)
        throw CompileError{parser_.next_->at, "this is nested too deeply"};
    }

   private:
    Parser& parser_;
    int outer_depth_;
  };

  FunctionSyntax ParseFunction() {
    FunctionSyntax function{ExpectName()};
    Expect("(");
    ParseList([&] { function.parameters.push_back(ExpectName()); });
    function.body = ParseBlock();
    function.end = next_[-1].at;
    return function;
  }

  std::vector<Statement> ParseBlock() {
    Expect("{");
    std::vector<Statement> statements;
    while (!Accept("}")) {
      if (next_->kind == Token::Kind::kEnd) Fail("'}'");
      statements.push_back(ParseStatement());
    }
    return statements;
  }

  Statement ParseStatement() {
    using Kind = Statement::Kind;
    const Nesting nesting(*this);
    const Token first = *next_;
    if (Accept("fn"))
      throw CompileError{first.at, "a function can be defined only at the top level"};
    if (Accept("while")) return {Kind::kWhile, first, ParseExpression(), ParseBlock()};
    if (Accept("if")) {
      Statement statement{Kind::kIf, first, ParseExpression(), ParseBlock()};
      if (!Accept("else")) return statement;
      if (next_->text == "if") {
        statement.otherwise.push_back(ParseStatement());
      } else {
        statement.otherwise = ParseBlock();
      }
      return statement;
    }

    Statement statement{Kind::kEvaluate, first, {Expression::Kind::kInteger, first}};
    if (Accept("return")) {
      statement.kind = Kind::kReturn;
      if (Accept(";")) return statement;
    } else if (const bool declares = Accept("let");
               declares || (first.kind == Token::Kind::kName && next_[1].text == "=")) {
      statement.kind = declares ? Kind::kLet : Kind::kAssign;
      statement.token = ExpectName();
      Expect("=");
    }
    statement.value = ParseExpression();
    Expect(";");
    return statement;
  }

  Expression ParseExpression(int weakest = 1) {
    Nesting nesting(*this);
    Expression left = ParseOperand();
    while (Precedence(*next_) >= weakest) {
      nesting.Deepen();
      const Token operation = *next_++;
      left = Combine(Expression::Kind::kBinary, operation, std::move(left));
      left.operands.push_back(ParseExpression(Precedence(operation) + 1));
    }
    return left;
  }

  Expression ParseOperand() {
    Nesting nesting(*this);
    const Token first = *next_;
    if (Accept("-") || Accept("!")) return Combine(Expression::Kind::kUnary, first, ParseOperand());
    Expression operand = ParsePrimary();
    while (Accept("(")) {
      nesting.Deepen();
      operand = Combine(Expression::Kind::kCall, first, std::move(operand));
      ParseList([&] { operand.operands.push_back(ParseExpression()); });
    }
    return operand;
  }

  Expression ParsePrimary() {
    if (next_->kind == Token::Kind::kInteger) return {Expression::Kind::kInteger, *next_++};
    if (next_->kind == Token::Kind::kName) return {Expression::Kind::kName, *next_++};
    if (!Accept("(")) Fail("an expression");
    Expression inner = ParseExpression();
    Expect(")");
    return inner;
  }

  // Parses a comma-separated list, up to and including its closing parenthesis.
  void ParseList(const auto& parse_item) {
    while (!Accept(")")) {
      parse_item();
      if (next_->text != ")" && !Accept(",")) Fail("',' or ')'");
    }
  }

  bool Accept(std::string_view symbol) {
    if (next_->text != symbol) return false;
    ++next_;
    return true;
  }

  void Expect(std::string_view symbol) {
    if (!Accept(symbol)) Fail(Quoted(symbol));
  }

  Token ExpectName() {
    if (next_->kind != Token::Kind::kName) Fail("a name");
    return *next_++;
  }

  [[noreturn]] void Fail(const std::string& expected) const {
    const bool at_end = next_->kind == Token::Kind::kEnd;
    throw CompileError{next_->at, "expected " + expected + " but found " +
                                      (at_end ? "the end of the file" : Quoted(next_->text))};
  }

  const Token* next_;
  int depth_ = 0;
};

}  // namespace

std::vector<FunctionSyntax> Parse(const std::vector<Token>& tokens) {
  return Parser(tokens).ParseFile();
}

}  // namespace jit_test_vm
