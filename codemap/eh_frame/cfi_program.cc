#include "codemap/eh_frame/cfi_program.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "codemap/eh_frame/dwarf_opcodes.h"

namespace vmp::internal {
namespace {

// An expression of the form `base + offset`, or `[base + offset] + addend`. Realigned stacks and
// signal frames use these, and plain rules can say them.
struct SimpleExpression {
  Register base;
  int32_t offset = 0;
  bool loads = false;
  int32_t addend = 0;
};

std::optional<SimpleExpression> Simplify(std::span<const uint8_t> bytes) {
  ByteReader reader(bytes);
  const auto base = static_cast<uint8_t>(reader.Read<uint8_t>() - dw_op::kBreg0);
  const int64_t offset = reader.Sleb();
  const bool loads = !reader.at_end();
  if (loads && reader.Read<uint8_t>() != dw_op::kDeref) return std::nullopt;
  uint64_t addend = 0;
  if (!reader.at_end()) {
    if (reader.Read<uint8_t>() != dw_op::kPlusUconst) return std::nullopt;
    addend = reader.Uleb();
  }
  if (reader.failed() || !reader.at_end() || base >= cpu::kRegisterCount ||
      !std::in_range<int32_t>(offset) || !std::in_range<int32_t>(addend)) {
    return std::nullopt;
  }
  return SimpleExpression{Register{base}, static_cast<int32_t>(offset), loads,
                          static_cast<int32_t>(addend)};
}

// On AArch64, glibc's lazy binder puts its CFA below the pair of registers that the PLT pushed for
// it, the second of which is the return address. Its caller's stack pointer is above that pair, so
// all of the binder's rules need a higher CFA.
bool IsLazyBindersRule(const UnwindRule& rule) {
  return rule.return_address == Location::AtCfa(kWordSize) &&
         rule.cfa == Cfa::At(cpu::kStackPointer, 0);
}

void RaiseCfaAbovePushedPair(UnwindRule& rule) {
  if (rule.cfa.kind != Cfa::Kind::kRegister) return;
  const auto raise = [](int32_t& offset, int32_t bytes) {
    __builtin_add_overflow(offset, bytes, &offset);
  };
  raise(rule.cfa.offset, 2 * kWordSize);
  if (rule.return_address.kind == Location::Kind::kAtCfa)
    raise(rule.return_address.offset, -2 * kWordSize);
  for (Location& saved : rule.registers) {
    if (saved.kind == Location::Kind::kAtCfa) raise(saved.offset, -2 * kWordSize);
  }
}

// With a link register, the return address is in that until it is saved. Hand-written code may not
// say that a value is back in its register, but its slot is then below the stack pointer.
void FindWhatIsInRegisters(UnwindRule& rule, Register link) {
  const auto drop_if_popped = [cfa = rule.cfa](Location& saved) {
    if (cfa == Cfa::At(cpu::kStackPointer, cfa.offset) && saved.kind == Location::Kind::kAtCfa &&
        int64_t{cfa.offset} + saved.offset < -Abi::kRedZoneSize)
      saved = Location::Unchanged();
  };
  std::ranges::for_each(rule.registers, drop_if_popped);
  drop_if_popped(rule.return_address);
  if (rule.return_address == Location::Unchanged()) rule.return_address = Location::In(link);
}

bool ReturnsThroughRegister(const Fde& fde) {
  return cpu::kLinkRegister && fde.cie.return_address_column < cpu::kRegisterCount;
}

void CompleteLinkRegisterRule(const Fde& fde, bool is_lazy_binder, UnwindRule& rule) {
  if (is_lazy_binder) RaiseCfaAbovePushedPair(rule);
  FindWhatIsInRegisters(rule, static_cast<Register>(fde.cie.return_address_column));
}

// The machine's output when a whole function is imported.
struct AllRows {
  static constexpr bool kSeeksOneRule = false;

  ExpressionId AddExpression(std::span<const uint8_t> bytes, Address /*block*/) {
    return expressions.AddExpression(bytes);
  }

  UnwindTableBuilder& expressions;
  std::vector<CfiRow>& rows;
  std::vector<UnwindRule> remembered;
  UnwindRule initial_rule;  // As the CIE left it.
};

// Its output when only the rule at one address is wanted. Nothing is allocated then.
struct OneRule {
  static constexpr bool kSeeksOneRule = true;

  ExpressionId AddExpression(std::span<const uint8_t> /*bytes*/, Address block) const {
    return static_cast<ExpressionId>(block - section_address);
  }

  Address wanted;
  Address section_address;
  bool is_reached = false;
  int skipped_states = 0;  // Remembered and not yet restored, in code that is being skipped.
  // A signal stack has no room for the CIE's rule either. So a column that is restored to that is
  // only noted here, and gets its value from a second run of the CIE at the end.
  uint64_t restored_columns = 0;
  bool is_second_run = false;
};

// Runs call frame instructions, keeping the current rule in `rule`.
template <typename Output>
class CfiMachine {
 public:
  CfiMachine(const Fde& fde, Output& output, UnwindRule& rule)
      : fde_(fde), output_(output), location_(fde.code.start), rule_(rule) {}

  // Returns what is wrong with the instructions, or null.
  const char* Run() {
    std::construct_at(&rule_);
    rule_.provenance = Provenance::kCompiler;
    rule_.signal_frame = fde_.cie.signal_frame;
    Execute(fde_.cie.instructions);
    if constexpr (!Output::kSeeksOneRule) output_.initial_rule = rule_;
    Execute(fde_.instructions);
    MoveTo(fde_.code.end());
    if constexpr (Output::kSeeksOneRule) FillInRestoredColumns();
    return problem_;
  }

  std::optional<uint8_t> unknown_opcode() const { return unknown_opcode_; }

 private:
  static constexpr size_t kMaxRememberedStates = 256;

  bool HasMoreToDo() const {
    if constexpr (Output::kSeeksOneRule) {
      if (output_.is_reached) return false;
    }
    return !program_.at_end() && problem_ == nullptr;
  }

  void Execute(ByteReader program) {
    program_ = program;
    while (HasMoreToDo()) Execute(program_.Read<uint8_t>());
    if (program_.failed()) Fail("its instructions are cut short");
  }

  void Execute(uint8_t opcode) {
    const uint64_t low_bits = opcode & 0x3fU;
    switch (opcode < dw_cfa::kAdvanceLoc ? opcode : opcode & 0xc0) {
      case dw_cfa::kNop:
        break;
      case dw_cfa::kGnuArgsSize:
        program_.Uleb();
        break;  // Matters only to landing pads.

      case dw_cfa::kAdvanceLoc:
        Advance(low_bits);
        break;
      case dw_cfa::kAdvanceLoc1:
        Advance(program_.Read<uint8_t>());
        break;
      case dw_cfa::kAdvanceLoc2:
        Advance(program_.Read<uint16_t>());
        break;
      case dw_cfa::kAdvanceLoc4:
        Advance(program_.Read<uint32_t>());
        break;
      case dw_cfa::kSetLoc:
        MoveTo(ReadEncodedPointer(program_, fde_.cie.pointer_encoding));
        break;

      case dw_cfa::kDefCfa:
        rule_.cfa = Cfa::At(ReadRegister(), 0);
        [[fallthrough]];
      case dw_cfa::kDefCfaOffset:
        PlainCfa().offset = Scaled(program_.Uleb(), 1);
        break;
      case dw_cfa::kDefCfaSf:
        rule_.cfa = Cfa::At(ReadRegister(), 0);
        [[fallthrough]];
      case dw_cfa::kDefCfaOffsetSf:
        PlainCfa().offset = Factored(program_.Sleb());
        break;
      case dw_cfa::kDefCfaRegister:
        PlainCfa().base = ReadRegister();
        break;
      case dw_cfa::kDefCfaExpression:
        DefineCfaByExpression();
        break;

      case dw_cfa::kOffset:
        Column(rule_, low_bits) = Location::AtCfa(Factored(program_.Uleb()));
        break;
      case dw_cfa::kRestore:
        Restore(low_bits);
        break;
      case dw_cfa::kRestoreExtended:
        Restore(program_.Uleb());
        break;
      case dw_cfa::kNegateRaState:
        rule_.return_address_signed = !rule_.return_address_signed;
        break;
      case dw_cfa::kRememberState:
        Remember();
        break;
      case dw_cfa::kRestoreState:
        Recall();
        break;
      default: {
        const uint64_t column = program_.Uleb();
        Column(rule_, column) = ReadLocation(opcode, column == fde_.cie.return_address_column);
      }
    }
  }

  Location ReadLocation(uint8_t opcode, bool is_return_address) {
    switch (opcode) {
      case dw_cfa::kUndefined:
        return Location::Undefined();
      case dw_cfa::kSameValue:
        return Location::Unchanged();
      case dw_cfa::kOffsetExtended:
        return Location::AtCfa(Factored(program_.Uleb()));
      case dw_cfa::kOffsetExtendedSf:
        return Location::AtCfa(Factored(program_.Sleb()));
      case dw_cfa::kGnuNegativeOffsetExtended:
        return Location::AtCfa(Factored(0 - program_.Uleb()));
      case dw_cfa::kValOffset:
        return Location::CfaPlus(Factored(program_.Uleb()));
      case dw_cfa::kValOffsetSf:
        return Location::CfaPlus(Factored(program_.Sleb()));
      case dw_cfa::kRegister:
        return InRegister(program_.Uleb(), is_return_address);
      case dw_cfa::kExpression:
      case dw_cfa::kValExpression:
        return ReadExpression(/*is_value=*/opcode == dw_cfa::kValExpression);
      default:
        if (problem_ == nullptr) unknown_opcode_ = opcode;
        Fail("it has the unknown instruction ");
        return {};
    }
  }

  // A value parked in a vector register is lost to the walker. For the return address, that must
  // not read as the outermost frame.
  Location InRegister(uint64_t holder, bool is_return_address) {
    if (holder < cpu::kRegisterCount) return Location::In(static_cast<Register>(holder));
    if (is_return_address) Fail("its return address is not in a general register");
    return Location::Undefined();
  }

  Location ReadExpression(bool is_value) {
    const Address block = program_.address();
    const std::span<const uint8_t> bytes = ReadExpressionBytes();
    if (const auto simple = Simplify(bytes); simple && !simple->loads) {
      return is_value ? Location::In(simple->base, simple->offset)
                      : Location::At(simple->base, simple->offset);
    }
    if (bytes.empty()) return {};
    const ExpressionId id = output_.AddExpression(bytes, block);
    return is_value ? Location::Computed(id) : Location::AtComputed(id);
  }

  void DefineCfaByExpression() {
    if (rule_.cfa.kind == Cfa::Kind::kRegister) last_plain_cfa_ = rule_.cfa;
    const Address block = program_.address();
    const std::span<const uint8_t> bytes = ReadExpressionBytes();
    if (const auto simple = Simplify(bytes)) {
      rule_.cfa = simple->loads ? Cfa::LoadedFrom(simple->base, simple->offset, simple->addend)
                                : Cfa::At(simple->base, simple->offset);
    } else if (!bytes.empty()) {
      rule_.cfa = Cfa::Computed(output_.AddExpression(bytes, block));
    }
  }

  std::span<const uint8_t> ReadExpressionBytes() {
    const std::span<const uint8_t> bytes = program_.Bytes(program_.Uleb());
    if (bytes.empty()) Fail("it has an expression that is empty or cut short");
    return bytes;
  }

  // Hand-written code changes just the register after an expression, and libgcc then goes back to
  // the offset from before the expression.
  Cfa& PlainCfa() {
    if (rule_.cfa.kind != Cfa::Kind::kRegister) rule_.cfa = last_plain_cfa_;
    return rule_.cfa;
  }

  uint64_t BitOf(uint64_t column) const {
    if (column == fde_.cie.return_address_column) return uint64_t{1} << cpu::kRegisterCount;
    return column < cpu::kRegisterCount ? uint64_t{1} << column : 0;
  }

  Location& Column(UnwindRule& rule, uint64_t column) {
    if constexpr (Output::kSeeksOneRule) {
      const bool is_restored = (output_.restored_columns & BitOf(column)) != 0;
      if (output_.skipped_states > 0 || (output_.is_second_run && !is_restored))
        return untracked_column_;
      if (!output_.is_second_run) output_.restored_columns &= ~BitOf(column);
    }
    if (column == fde_.cie.return_address_column) return rule.return_address;
    return column < cpu::kRegisterCount ? rule.registers[column] : untracked_column_;
  }

  Register ReadRegister() {
    const uint64_t number = program_.Uleb();
    if (number >= cpu::kRegisterCount) Fail("its CFA is not based on a general register");
    return static_cast<Register>(number);
  }

  int32_t Factored(std::integral auto value) { return Scaled(value, fde_.cie.data_alignment); }

  int32_t Scaled(std::integral auto value, int64_t factor) {
    int32_t product = 0;
    if (__builtin_mul_overflow(static_cast<int64_t>(value), factor, &product)) {
      Fail("it has an offset of 2 GiB or more");
    }
    return product;
  }

  void Restore(uint64_t column) {
    if constexpr (Output::kSeeksOneRule) {
      Column(rule_, column) = {};
      if (output_.skipped_states == 0) output_.restored_columns |= BitOf(column);
    } else {
      Column(rule_, column) = Column(output_.initial_rule, column);
    }
  }

  void FillInRestoredColumns() {
    if (output_.restored_columns == 0) return;
    const Cfa cfa = rule_.cfa;
    const bool is_signed = rule_.return_address_signed;
    output_.is_reached = false;
    output_.is_second_run = true;
    Execute(fde_.cie.instructions);
    rule_.cfa = cfa;
    rule_.return_address_signed = is_signed;
  }

  void Remember() {
    if constexpr (Output::kSeeksOneRule) {
      if (output_.skipped_states++ == 0) SkipUnlessWantedRuleIsWithin();
    } else {
      if (output_.remembered.size() == kMaxRememberedStates) Fail("it remembers too many states");
      output_.remembered.push_back(rule_);
    }
  }

  void Recall() {
    if constexpr (Output::kSeeksOneRule) {
      if (output_.skipped_states-- > 0) return;
    } else if (!output_.remembered.empty()) {
      rule_ = output_.remembered.back();
      output_.remembered.pop_back();
      return;
    }
    Fail("it restores a state that it never remembered");
  }

  // A signal stack has no room for remembered states, and a search needs none. If the state is
  // restored before the wanted address, nothing in between matters. If not, it is never restored.
  void SkipUnlessWantedRuleIsWithin() {
    const size_t position = program_.position();
    const Address location = location_;
    const Cfa cfa = rule_.cfa;
    const Cfa last_plain_cfa = last_plain_cfa_;
    const bool is_signed = rule_.return_address_signed;
    while (output_.skipped_states > 0 && HasMoreToDo()) Execute(program_.Read<uint8_t>());
    rule_.cfa = cfa;
    rule_.return_address_signed = is_signed;
    if (output_.skipped_states == 0) return;

    output_.skipped_states = 0;
    output_.is_reached = false;
    program_.Seek(position);
    location_ = location;
    last_plain_cfa_ = last_plain_cfa;
  }

  void Advance(uint64_t units) { MoveTo(location_ + units * fde_.cie.code_alignment); }

  void MoveTo(Address location) {
    if (!fde_.code.Contains(location_) || location == location_) return;
    if (location < location_) Fail("its rows go backwards");
    if constexpr (Output::kSeeksOneRule) {
      output_.is_reached = output_.is_reached || location > output_.wanted;
    } else {
      output_.rows.emplace_back(location_, rule_);
    }
    location_ = location;
  }

  void Fail(const char* problem) {
    if (problem_ == nullptr) problem_ = problem;
  }

  const Fde& fde_;
  Output& output_;
  ByteReader program_{{}};
  Address location_;
  UnwindRule& rule_;
  Cfa last_plain_cfa_;
  Location untracked_column_;
  const char* problem_ = nullptr;
  std::optional<uint8_t> unknown_opcode_;
};

// Not inlined, so that a caller that seeks twice needs stack for only one machine. It has no
// buffer for a stack protector to guard, and the handler may not call that protector's reporter.
[[gnu::noinline, gnu::no_stack_protector]] bool Seek(const Fde& fde, OneRule output,
                                                     UnwindRule& rule) {
  return CfiMachine(fde, output, rule).Run() == nullptr;
}

}  // namespace

Status RunCfiProgram(const Fde& fde, UnwindTableBuilder& expressions, std::vector<CfiRow>& rows) {
  rows.clear();
  AllRows output{expressions, rows};
  UnwindRule rule;
  CfiMachine machine(fde, output, rule);
  if (const char* problem = machine.Run()) {
    const std::optional<uint8_t> opcode = machine.unknown_opcode();
    return RecordError(fde.section_offset, problem + (opcode ? ToHex(*opcode) : ""));
  }
  if (ReturnsThroughRegister(fde)) {
    const bool is_lazy_binder = std::ranges::any_of(rows, IsLazyBindersRule, &CfiRow::rule);
    for (CfiRow& row : rows) CompleteLinkRegisterRule(fde, is_lazy_binder, row.rule);
  }
  return {};
}

bool SeekCfiRule(const Fde& fde, Address section_address, Address address, UnwindRule& rule) {
  if (!ReturnsThroughRegister(fde)) return Seek(fde, {address, section_address}, rule);
  // The binder describes the pair at its first instruction, or after one that marks it for BTI.
  bool is_lazy_binder = false;
  for (const int offset : {0, 4}) {
    is_lazy_binder |=
        Seek(fde, {fde.code.start + offset, section_address}, rule) && IsLazyBindersRule(rule);
  }
  if (!Seek(fde, {address, section_address}, rule)) return false;
  CompleteLinkRegisterRule(fde, is_lazy_binder, rule);
  return true;
}

}  // namespace vmp::internal
