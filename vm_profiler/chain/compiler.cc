// A recursive-descent compiler. Whatever it parses leaves exactly one value on the stack.
#include "vm_profiler/chain/compiler.h"

#include <charconv>
#include <optional>
#include <span>
#include <utility>

#include "codemap/cpu.h"
#include "vm_profiler/chain/failure_notes.h"
#include "vm_profiler/chain/tokens.h"

namespace vmp::internal {
namespace {

using enum ChainOp;

struct Field {
  std::string FrameChain::* source;
  bool is_required = false;
  bool is_text = false;
};
// In the order of ChainField.
constexpr std::array<Field, kChainFieldCount> kFields = {{
    {.source = &FrameChain::head, .is_required = true},
    {.source = &FrameChain::next, .is_required = true},
    {.source = &FrameChain::function, .is_required = true},
    {.source = &FrameChain::position},
    {.source = &FrameChain::stack_address, .is_required = true},
    {.source = &FrameChain::name, .is_required = true, .is_text = true},
    {.source = &FrameChain::file, .is_text = true},
    {.source = &FrameChain::first_line},
    {.source = &FrameChain::line},
    {.source = &FrameChain::identity},
}};

std::string NameOf(const Field& field) {
  return std::string(kChainFieldNames[static_cast<size_t>(&field - kFields.data())]);
}

struct BinaryOperator {
  std::string_view token;
  int precedence;
  ChainOp op = kReturn;  // The two that may skip their right side have none.
};
constexpr auto kBinaryOperators = std::to_array<BinaryOperator>({
    {"||", 1},
    {"&&", 2},
    {"|", 3, kOr},
    {"^", 4, kXor},
    {"&", 5, kAnd},
    {"==", 6, kEqual},
    {"!=", 6, kNotEqual},
    {"<", 7, kLess},
    {"<=", 7, kLessOrEqual},
    {">", 7, kGreater},
    {">=", 7, kGreaterOrEqual},
    {"<<", 8, kShiftLeft},
    {">>", 8, kShiftRight},
    {"+", 9, kAdd},
    {"-", 9, kSubtract},
    {"*", 10, kMultiply},
    {"/", 10, kDivide},
    {"%", 10, kRemainder},
});

struct LoadType {
  std::string_view name;
  uint32_t size;
};
constexpr auto kLoadTypes =
    std::to_array<LoadType>({{"u8", 1}, {"u16", 2}, {"u32", 4}, {"i8", 1}, {"i16", 2}, {"i32", 4}});

struct Builtin {
  std::string_view name;
  ChainOp op;
};
constexpr auto kBuiltins = std::to_array<Builtin>({{"readable", kReadable},
                                                   {"require", kRequire},
                                                   {"text", kTerminatedText},
                                                   {"character", kCharacter},
                                                   {"decimal", kDecimal}});

// Returns null if no entry has that key.
template <typename Table, typename Key>
const Table::value_type* Find(const Table& table, std::string_view key,
                              Key Table::value_type::* member) {
  const auto found = std::ranges::find(table, key, member);
  return found != table.end() ? &*found : nullptr;
}

std::optional<Register> RegisterNamed(std::string_view name) {
  if (name == "stack_pointer") return cpu::kStackPointer;
  const auto* found = std::ranges::find(cpu::kRegisterNames, name);
  if (found == cpu::kRegisterNames.end()) return std::nullopt;
  return static_cast<Register>(found - cpu::kRegisterNames.begin());
}

int EffectOnDepth(ChainOp op) {
  if (op == kConstant || op == kVariable || op == kRegister) return 1;
  return op == kReturn || op == kDrop || op == kJumpIfZero || op == kText || op >= kAdd ? -1 : 0;
}

bool AppendsText(ChainInstruction instruction) {
  return instruction.op >= kText && instruction.op <= kDecimal;
}

std::string Quoted(std::string_view token) {
  constexpr size_t kLongest = 40;
  return token.empty() ? "the end" : '`' + std::string(token.substr(0, kLongest)) + '`';
}

class Compiler {
 public:
  explicit Compiler(const FrameChain& chain) : chain_(chain) {}

  Result<std::unique_ptr<ChainProgram>> Compile() {
    if (Status checked = CheckConstants(); !checked.ok()) return checked.error();
    Emit(kConstant);
    Emit(kReturn);
    for (size_t i = 0; i < kFields.size() && !error_; ++i)
      program_->starts[i] = CompileField(kFields[i]);
    for (const Variable& variable : variables_) {
      if (!variable.is_assigned && !error_) error_ = variable.error_if_never_assigned;
    }
    if (error_) return InvalidArgument(*error_);

    uint64_t hash = 0;
    for (const uint32_t start : program_->starts) hash = MixIn(hash, start);
    for (const ChainInstruction& in : program_->code)
      hash = MixIn(hash, uint64_t{in.operand} << 8 | Raw(in.op));
    program_->fingerprint = hash | 1;
    return std::move(program_);
  }

 private:
  using Label = uint32_t;  // The number of an instruction.

  struct Variable {
    std::string_view name;
    bool is_assigned = true;
    std::string error_if_never_assigned;
  };

  Status CheckConstants() const {
    constexpr size_t kMostConstants = 1000;
    if (chain_.constants.size() > kMostConstants)
      return InvalidArgument("a frame chain may have at most 1,000 constants");
    for (const FrameChain::Constant& constant : chain_.constants) {
      const std::string_view name = constant.name;
      const std::string subject = "the frame chain's constant " + Quoted(name.empty() ? " " : name);
      if (!ChainTokens::IsName(name)) return InvalidArgument(subject + " is not a valid name");
      if (FindConstant(name) != &constant || Find(variables_, name, &Variable::name) != nullptr ||
          RegisterNamed(name))
        return InvalidArgument(subject + " has a name that is already in use");
    }
    return {};
  }

  const FrameChain::Constant* FindConstant(std::string_view name) const {
    return Find(chain_.constants, name, &FrameChain::Constant::name);
  }

  Label CompileField(const Field& field) {
    field_ = &field;
    tokens_ = ChainTokens(chain_.*field.source);
    if (tokens_.next().empty()) {
      if (field.is_required) error_ = "the frame chain has no `" + NameOf(field) + '`';
      return 0;
    }
    const Label start = size_;
    Sequence();
    Expect("");
    Emit(kReturn);
    const auto code = std::span(program_->code).subspan(start, size_ - start);
    if (field.is_text && !error_ && std::ranges::none_of(code, AppendsText))
      error_ = "the frame chain's `" + NameOf(field) + "` gives no text; use text(address)";
    return start;
  }

  // Statements, of which the last gives the value.
  void Sequence() {
    for (;;) {
      const bool ends_in_block = Statement();
      const bool may_go_on = tokens_.TakeIf(";") || ends_in_block;
      if (!may_go_on || tokens_.next().empty() || tokens_.next() == "}") return;
      Emit(kDrop);
    }
  }

  // Returns whether it ended in a block, and so needs no semicolon.
  bool Statement() {
    if (tokens_.TakeIf("if")) {
      If();
    } else if (tokens_.TakeIf("while")) {
      While();
    } else {
      Expression();
      return false;
    }
    return true;
  }

  void Enclosed(std::string_view open, void (Compiler::*parse)(), std::string_view close) {
    Expect(open);
    Nested(parse);
    Expect(close);
  }
  void Block() { Enclosed("{", &Compiler::Sequence, "}"); }

  void If() {
    Enclosed("(", &Compiler::Expression, ")");
    Choose([this] { Block(); },
           [this] {
             if (!tokens_.TakeIf("else")) {
               Emit(kConstant);
             } else {
               Nested(tokens_.TakeIf("if") ? &Compiler::If : &Compiler::Block);
             }
           });
  }

  void While() {
    const Label test = size_;
    Enclosed("(", &Compiler::Expression, ")");
    const Label exit = Emit(kJumpIfZero);
    Block();
    Emit(kDrop);
    Emit(kJump, test);
    JumpHere(exit);
    Emit(kConstant);
  }

  // Emits a choice between two values, by the condition that is on the stack.
  void Choose(const auto& if_true, const auto& if_false) {
    const Label to_false = Emit(kJumpIfZero);
    if_true();
    const Label to_end = Emit(kJump);
    --depth_;
    JumpHere(to_false);
    if_false();
    JumpHere(to_end);
  }

  void Expression() {
    ChainTokens ahead = tokens_;
    if (ChainTokens::IsName(ahead.Take()) && ahead.next() == "=") {
      Assignment();
      return;
    }
    Binary(0);
    if (!tokens_.TakeIf("?")) return;
    Choose([this] { Nested(&Compiler::Expression); },
           [this] {
             Expect(":");
             Nested(&Compiler::Expression);
           });
  }

  void Assignment() {
    const std::string_view name = tokens_.next();
    const bool is_variable = FindConstant(name) == nullptr && !RegisterNamed(name);
    const uint32_t number = is_variable ? NumberOfVariable(name) : 0;
    if (number < Raw(ChainVariable::kFirstOwn)) {
      Fail(Quoted(name) + " cannot be assigned to");
      return;
    }
    variables_[number].is_assigned = true;
    tokens_.Take();
    tokens_.Take();
    Nested(&Compiler::Expression);
    Emit(kAssign, number);
  }

  // Parses operators that bind more tightly than `precedence`.
  void Binary(int precedence) {
    Unary();
    for (;;) {
      const BinaryOperator* found = Find(kBinaryOperators, tokens_.next(), &BinaryOperator::token);
      if (found == nullptr || found->precedence <= precedence) return;
      tokens_.Take();
      const auto truth_of_right = [&] {
        Binary(found->precedence);
        Emit(kNot);
        Emit(kNot);
      };
      if (found->token == "&&") {
        Choose(truth_of_right, [this] { Emit(kConstant, 0); });
      } else if (found->token == "||") {
        Choose([this] { Emit(kConstant, 1); }, truth_of_right);
      } else {
        Binary(found->precedence);
        Emit(found->op);
      }
    }
  }

  void Unary() {
    const std::string_view token = tokens_.next();
    if (token != "!" && token != "-" && token != "~") {
      Primary();
      return;
    }
    tokens_.Take();
    Nested(&Compiler::Unary);
    if (token == "!") {
      Emit(kNot);
    } else {
      Constant(UINT64_MAX);
      Emit(token == "-" ? kMultiply : kXor);
    }
  }

  void Primary() {
    const std::string_view token = tokens_.next();
    ChainTokens ahead = tokens_;
    ahead.Take();
    if (token == "(") {
      Enclosed("(", &Compiler::Expression, ")");
    } else if (token == "[") {
      Load(kWordSize);
    } else if (token.empty() || !ChainTokens::IsInWord(token[0])) {
      Fail("expected a value, but found " + Quoted(token));
    } else if (!ChainTokens::IsName(token)) {
      Number();
    } else if (ahead.next() == "(") {
      Call();
    } else if (ahead.next() == "[") {
      TypedLoad();
    } else {
      Name(token);
    }
  }

  void Name(std::string_view token) {
    if (const FrameChain::Constant* constant = FindConstant(token)) {
      Constant(constant->value);
    } else if (const std::optional<Register> reg = RegisterNamed(token)) {
      Emit(kRegister, Raw(*reg));
    } else {
      Emit(kVariable, NumberOfVariable(token));
    }
    tokens_.Take();
  }

  void Number() {
    std::string_view digits = tokens_.next();
    const int base = digits.starts_with("0x") ? 16 : 10;
    if (base == 16) digits.remove_prefix(2);
    uint64_t value = 0;
    const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), value, base);
    if (failure != std::errc() || end != digits.end()) {
      Fail(Quoted(tokens_.next()) + " is not a number of 64 bits");
      return;
    }
    tokens_.Take();
    Constant(value);
  }

  void Load(uint32_t size) {
    Enclosed("[", &Compiler::Expression, "]");
    Emit(kLoad, size);
  }

  void TypedLoad() {
    const LoadType* type = Find(kLoadTypes, tokens_.next(), &LoadType::name);
    if (type == nullptr) {
      Fail(Quoted(tokens_.next()) + " is not one of u8, u16, u32, i8, i16 and i32");
      return;
    }
    tokens_.Take();
    Load(type->size);
    if (type->name.starts_with('i')) Emit(kSignExtend, type->size);
  }

  void Call() {
    const Builtin* builtin = Find(kBuiltins, tokens_.next(), &Builtin::name);
    if (builtin == nullptr) {
      Fail(Quoted(tokens_.next()) + " is not a function");
      return;
    }
    tokens_.Take();
    Expect("(");
    const bool is_text = builtin->op == kTerminatedText;
    if (is_text && tokens_.next().starts_with('"')) {
      Literal();
    } else {
      Nested(&Compiler::Expression);
      const bool has_size = is_text && tokens_.TakeIf(",");
      if (has_size) Nested(&Compiler::Expression);
      Emit(has_size ? kText : builtin->op);
    }
    Expect(")");
  }

  void Literal() {
    const std::string_view token = tokens_.next();
    if (token.size() < 2 || !token.ends_with('"')) {
      Fail("this text has no closing quote");
      return;
    }
    for (const char byte : token.substr(1, token.size() - 2))
      Emit(kByte, static_cast<uint8_t>(byte));
    Emit(kConstant);
    tokens_.Take();
  }

  void Constant(uint64_t value) {
    constexpr int kBits = ChainInstruction::kOperandBits;
    if (value >> kBits != 0) Constant(value >> kBits);
    Emit(value >> kBits != 0 ? kShiftIn : kConstant, static_cast<uint32_t>(value));
  }

  // A variable may be assigned in a later field than one that reads it, so the check waits.
  uint32_t NumberOfVariable(std::string_view name) {
    if (const Variable* known = Find(variables_, name, &Variable::name))
      return static_cast<uint32_t>(known - variables_.data());
    if (variables_.size() == kChainVariableCount) {
      Fail("a chain may have at most 27 variables");
      return 0;
    }
    variables_.push_back(
        {name, false, AtNextToken(Quoted(name) + " is not a constant, and is never assigned to")});
    return static_cast<uint32_t>(variables_.size() - 1);
  }

  // This bounds the compiler's own recursion.
  void Nested(void (Compiler::*parse)()) {
    constexpr int kDeepest = 64;
    ++nesting_ <= kDeepest ? (this->*parse)() : Fail("this is nested too deeply");
    --nesting_;
  }

  Label Emit(ChainOp op, uint32_t operand = 0) {
    constexpr uint32_t kOperandMask = (1U << ChainInstruction::kOperandBits) - 1;
    depth_ += EffectOnDepth(op);
    if (std::cmp_greater_equal(depth_, kChainStackDepth)) Fail("this is nested too deeply");
    if (size_ == program_->code.size()) Fail("the chain is too long to compile");
    if (error_) return 0;
    program_->code[size_] = {op, operand & kOperandMask};
    return size_++;
  }

  void JumpHere(Label jump) { program_->code[jump].operand = static_cast<uint16_t>(size_); }

  void Expect(std::string_view token) {
    if (!tokens_.TakeIf(token))
      Fail("expected " + Quoted(token) + ", but found " + Quoted(tokens_.next()));
  }

  std::string AtNextToken(const std::string& problem) const {
    if (error_) return {};
    const std::string_view source = chain_.*field_->source;
    const auto offset = static_cast<size_t>(tokens_.next().data() - source.data());
    const std::string_view before = source.substr(0, offset);
    return "in the frame chain's `" + NameOf(*field_) + "`, at " +
           std::to_string(std::ranges::count(before, '\n') + 1) + ':' +
           std::to_string(before.size() - before.rfind('\n')) + ": " + problem;
  }

  // With no tokens left, every parsing function then returns at once.
  void Fail(const std::string& problem) {
    if (!error_) error_ = AtNextToken(problem);
    tokens_ = ChainTokens();
  }

  const FrameChain& chain_;
  std::unique_ptr<ChainProgram> program_ = std::make_unique<ChainProgram>();
  Label size_ = 0;
  // It begins with those of ChainVariable.
  std::vector<Variable> variables_ = {
      {"frame"}, {"function"}, {"position"}, {"thread_pointer"}, {"pc"}};
  const Field* field_ = nullptr;
  ChainTokens tokens_;
  int depth_ = 0;  // Of the machine's stack, after the last instruction.
  int nesting_ = 0;
  std::optional<std::string> error_;
};

}  // namespace

Result<std::unique_ptr<ChainProgram>> CompileChain(const FrameChain& chain) {
  return Compiler(chain).Compile();
}

}  // namespace vmp::internal
