#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <utility>

#include "jit_test_vm/language/bytecode.h"
#include "jit_test_vm/language/syntax.h"

namespace jit_test_vm {
namespace {

// The names that all functions share.
struct FileScope {
  std::map<std::string_view, int64_t> functions;
  std::map<std::string_view, int64_t> globals;
  bool traced = false;
};

[[noreturn]] void FailAt(const Token& name, const std::string& problem) {
  throw CompileError{name.at, Quoted(name.text) + ' ' + problem};
}

class BytecodeCompiler {
 public:
  BytecodeCompiler(FileScope& file, const FunctionSyntax& syntax, uint32_t number)
      : file_(file), syntax_(syntax), number_(number) {}

  Bytecode Compile() && {
    out_ = {std::string(syntax_.name.text), syntax_.name.at, syntax_.parameters.size()};
    CheckArgumentCount(syntax_.parameters.size(), out_.at);
    for (const Token& parameter : syntax_.parameters)
      DeclareLocal(parameter, NewRegister(parameter.at));
    Trace(TraceEvent::Kind::kEntered, out_.at, number_);
    for (const Statement& statement : syntax_.body) CompileStatement(statement);
    CompileReturn({Expression::Kind::kInteger, {.at = syntax_.end}}, syntax_.end);
    return std::move(out_);
  }

 private:
  struct Local {
    std::string_view name;
    Reg reg;
    int depth;
  };

  void CompileBlock(const std::vector<Statement>& statements) {
    const size_t outer_locals = locals_.size();
    ++depth_;
    for (const Statement& statement : statements) CompileStatement(statement);
    --depth_;
    locals_.resize(outer_locals);
  }

  void CompileStatement(const Statement& statement) {
    // Local i is in register i, and no temporary outlives its statement.
    next_register_ = locals_.size();
    const SourcePosition at = statement.token.at;
    switch (statement.kind) {
      case Statement::Kind::kLet:
        CompileLet(statement);
        break;
      case Statement::Kind::kAssign:
        CompileAssignment(statement);
        break;
      case Statement::Kind::kReturn:
        CompileReturn(statement.value, at);
        break;
      case Statement::Kind::kEvaluate:
        Evaluate(statement.value);
        break;
      case Statement::Kind::kIf: {
        size_t skip = Emit({.op = Op::kJumpIfZero, .b = Evaluate(statement.value), .at = at});
        CompileBlock(statement.body);
        if (!statement.otherwise.empty()) {
          LandJump(std::exchange(skip, Emit({.op = Op::kJump, .at = at})));
          CompileBlock(statement.otherwise);
        }
        LandJump(skip);
        break;
      }
      case Statement::Kind::kWhile: {
        const int64_t head = std::ssize(out_.instructions);
        const size_t exit = Emit({.op = Op::kJumpIfZero, .b = Evaluate(statement.value), .at = at});
        CompileBlock(statement.body);
        Emit({.op = Op::kLoop, .k = head, .at = at});
        LandJump(exit);
        break;
      }
    }
  }

  void CompileLet(const Statement& statement) {
    const Token& name = statement.token;
    const Reg value = EvaluateIntoNewRegister(statement.value);
    if (number_ != 0 || depth_ > 0) {
      DeclareLocal(name, value);
      return;
    }
    const auto [global, is_new] = file_.globals.emplace(name.text, std::ssize(file_.globals));
    if (!is_new) FailAt(name, "is already defined");
    Emit({.op = Op::kStoreGlobal, .b = value, .k = global->second, .at = name.at});
  }

  void CompileAssignment(const Statement& statement) {
    const Token& name = statement.token;
    if (const std::optional<Reg> local = FindLocal(name)) {
      EvaluateInto(*local, statement.value);
    } else if (const auto global = file_.globals.find(name.text); global != file_.globals.end()) {
      Emit({.op = Op::kStoreGlobal,
            .b = Evaluate(statement.value),
            .k = global->second,
            .at = name.at});
    } else {
      FailAt(name, FindFunction(name) ? "is a function, not a variable" : "is not defined");
    }
  }

  void CompileReturn(const Expression& value, SourcePosition at) {
    const Instruction leave = value.kind == Expression::Kind::kCall
                                  ? PrepareCall(Op::kTailCall, value)
                                  : Instruction{.op = Op::kReturn, .b = Evaluate(value), .at = at};
    Trace(TraceEvent::Kind::kLeaving, leave.at);
    Emit(leave);
  }

  // Returns the register that holds the value.
  Reg Evaluate(const Expression& expression) {
    const auto local =
        expression.kind == Expression::Kind::kName ? FindLocal(expression.token) : std::nullopt;
    return local ? *local : EvaluateIntoNewRegister(expression);
  }

  Reg EvaluateIntoNewRegister(const Expression& expression) {
    const Reg target = NewRegister(expression.token.at);
    EvaluateInto(target, expression);
    return target;
  }

  // Writes `target` last, since the expression may read it.
  void EvaluateInto(Reg target, const Expression& expression) {
    const size_t first_temporary = next_register_;
    const Token& token = expression.token;
    switch (expression.kind) {
      case Expression::Kind::kInteger:
        Emit({.op = Op::kInteger, .a = target, .k = token.integer, .at = token.at});
        break;
      case Expression::Kind::kName:
        LoadName(target, token);
        break;
      case Expression::Kind::kUnary: {
        const Reg operand = Evaluate(expression.operands[0]);
        const Op op = token.text == "-" ? Op::kSubtract : Op::kEqual;
        Emit({.op = op, .a = target, .b = Zero(token.at), .c = operand, .at = token.at});
        break;
      }
      case Expression::Kind::kBinary:
        token.text == "&&" || token.text == "||" ? CompileLogical(target, expression)
                                                 : CompileBinary(target, expression);
        break;
      case Expression::Kind::kCall: {
        Instruction call = PrepareCall(Op::kCall, expression);
        call.a = target;
        Trace(TraceEvent::Kind::kCalling, call.at, call.at.line);
        Emit(call);
        Trace(TraceEvent::Kind::kReturned, call.at);
        break;
      }
    }
    next_register_ = first_temporary;
  }

  void LoadName(Reg target, const Token& name) {
    if (const std::optional<Reg> local = FindLocal(name)) {
      Emit({.op = Op::kMove, .a = target, .b = *local, .at = name.at});
    } else if (const auto global = file_.globals.find(name.text); global != file_.globals.end()) {
      Emit({.op = Op::kLoadGlobal, .a = target, .k = global->second, .at = name.at});
    } else if (const std::optional<int64_t> function = FindFunction(name)) {
      Emit({.op = Op::kFunction, .a = target, .k = *function, .at = name.at});
    } else {
      FailAt(name, "is not defined");
    }
  }

  void CompileBinary(Reg target, const Expression& expression) {
    static const std::map<std::string_view, Op> kOps = {
        {"+", Op::kAdd},          {"-", Op::kSubtract},  {"*", Op::kMultiply},
        {"/", Op::kDivide},       {"%", Op::kRemainder}, {"<", Op::kLess},
        {"<=", Op::kLessOrEqual}, {">", Op::kLess},      {">=", Op::kLessOrEqual},
        {"==", Op::kEqual},       {"!=", Op::kNotEqual}};
    const Token& symbol = expression.token;
    Reg left = Evaluate(expression.operands[0]);
    Reg right = Evaluate(expression.operands[1]);
    if (symbol.text.starts_with('>')) std::swap(left, right);
    Emit({.op = kOps.at(symbol.text), .a = target, .b = left, .c = right, .at = symbol.at});
  }

  // Compiles a short-circuit operator, whose result is the last operand that it evaluated.
  void CompileLogical(Reg target, const Expression& expression) {
    const SourcePosition at = expression.token.at;
    const Reg value = EvaluateIntoNewRegister(expression.operands[0]);
    size_t skip = Emit({.op = Op::kJumpIfZero, .b = value, .at = at});
    if (expression.token.text == "||")
      LandJump(std::exchange(skip, Emit({.op = Op::kJump, .at = at})));
    EvaluateInto(value, expression.operands[1]);
    LandJump(skip);
    Emit({.op = Op::kMove, .a = target, .b = value, .at = at});
  }

  // Evaluates the callee and the arguments, and returns the instruction that calls.
  Instruction PrepareCall(Op op, const Expression& expression) {
    const Expression& callee = expression.operands[0];
    const auto arguments = std::span(expression.operands).subspan(1);
    Instruction call{.op = op, .k = Instruction::kIndirect, .at = expression.token.at};
    CheckArgumentCount(arguments.size(), call.at);
    if (callee.kind == Expression::Kind::kName)
      call.k = FindFunction(callee.token).value_or(call.k);
    if (call.k == Instruction::kIndirect) call.b = Evaluate(callee);
    call.c = static_cast<Reg>(next_register_);
    call.count = static_cast<uint8_t>(arguments.size());
    for (const Expression& argument : arguments) EvaluateIntoNewRegister(argument);
    if (call.k == Instruction::kIndirect)
      Emit({.op = Op::kCheckCallee, .b = call.b, .at = call.at});
    return call;
  }

  static void CheckArgumentCount(size_t count, SourcePosition at) {
    if (count <= kMaxArguments) return;
    throw CompileError{at,
                       "a function takes at most " + std::to_string(kMaxArguments) + " arguments"};
  }

  void DeclareLocal(const Token& name, Reg reg) {
    const auto is_twin = [&](const Local& local) {
      return local.name == name.text && local.depth == depth_;
    };
    if (std::ranges::any_of(locals_, is_twin)) FailAt(name, "is already defined");
    locals_.push_back({name.text, reg, depth_});
  }

  std::optional<Reg> FindLocal(const Token& name) const {
    const auto local = std::ranges::find(locals_.rbegin(), locals_.rend(), name.text, &Local::name);
    return local != locals_.rend() ? std::optional(local->reg) : std::nullopt;
  }

  // The number of the function with this name. None if there is none, or a variable hides it.
  std::optional<int64_t> FindFunction(const Token& name) const {
    const auto function = file_.functions.find(name.text);
    if (function == file_.functions.end() || FindLocal(name) || file_.globals.contains(name.text)) {
      return std::nullopt;
    }
    return function->second;
  }

  Reg NewRegister(SourcePosition at) {
    if (next_register_ == kMaxRegisters)
      throw CompileError{at, "this function has too many variables"};
    out_.register_count = std::max(out_.register_count, next_register_ + 1);
    return static_cast<Reg>(next_register_++);
  }

  Reg Zero(SourcePosition at) {
    return EvaluateIntoNewRegister({Expression::Kind::kInteger, {.at = at}});
  }

  void Trace(TraceEvent::Kind kind, SourcePosition at, uint32_t value = 0) {
    if (file_.traced)
      Emit({.op = Op::kTrace, .k = std::bit_cast<int64_t>(TraceEvent{kind, value}), .at = at});
  }

  size_t Emit(const Instruction& instruction) {
    out_.instructions.push_back(instruction);
    return out_.instructions.size() - 1;
  }

  void LandJump(size_t jump) { out_.instructions[jump].k = std::ssize(out_.instructions); }

  FileScope& file_;
  const FunctionSyntax& syntax_;
  uint32_t number_;
  Bytecode out_;
  std::vector<Local> locals_;
  size_t next_register_ = 0;
  int depth_ = 0;
};

}  // namespace

vmp::Result<Program> CompileProgram(const std::string& file, std::string_view source,
                                    std::span<const std::string_view> host_functions,
                                    bool traced) try {
  const std::vector<FunctionSyntax> functions = Parse(Tokenize(source));
  FileScope scope{.traced = traced};
  int64_t number = 0;
  for (const FunctionSyntax& function : functions) {
    if (!scope.functions.emplace(function.name.text, number++).second) {
      FailAt(function.name, "is already defined");
    }
  }
  // A script's own function hides the host's.
  for (const std::string_view name : host_functions) scope.functions.emplace(name, number++);

  // The top level comes first, so every function sees all of its variables.
  Program program{file};
  for (const FunctionSyntax& function : functions) {
    const auto own_number = static_cast<uint32_t>(program.functions.size());
    program.functions.push_back(BytecodeCompiler(scope, function, own_number).Compile());
  }
  program.global_count = scope.globals.size();
  return program;
} catch (const CompileError& error) {
  return ScriptError(file, error.at, error.message);
}

}  // namespace jit_test_vm
