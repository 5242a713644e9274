#include "codemap/eh_frame/cfi_program.h"

#include <algorithm>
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

// glibc's lazy binder has its CFA below the pair of registers that the PLT pushed for it, the
// second of which is the return address.
void TakeInWhatThePltPushed(std::span<CfiRow> rows) {
  const auto is_above_cfa = [](const CfiRow& row) {
    return row.rule.return_address == Location::AtCfa(kWordSize) &&
           row.rule.cfa == Cfa::At(cpu::kStackPointer, 0);
  };
  if (std::ranges::none_of(rows, is_above_cfa)) return;
  const auto raise = [](int32_t& offset, int32_t bytes) {
    __builtin_add_overflow(offset, bytes, &offset);
  };
  for (auto& [start, rule] : rows) {
    if (rule.cfa.kind != Cfa::Kind::kRegister) continue;
    raise(rule.cfa.offset, 2 * kWordSize);
    if (rule.return_address.kind == Location::Kind::kAtCfa)
      raise(rule.return_address.offset, -2 * kWordSize);
    for (Location& saved : rule.registers) {
      if (saved.kind == Location::Kind::kAtCfa) raise(saved.offset, -2 * kWordSize);
    }
  }
}

// With a link register, the return address is in that until it is saved. Hand-written code may not
// say that a value is back in its register, but its slot is then below the stack pointer.
void FindWhatIsInRegisters(UnwindRule& rule, Register link) {
  const auto drop_if_popped = [cfa = rule.cfa](Location& saved) {
    if (cfa == Cfa::At(cpu::kStackPointer, cfa.offset) && saved.kind == Location::Kind::kAtCfa &&
        int64_t{cfa.offset} + saved.offset < -cpu::kRedZoneSize)
      saved = Location::Unchanged();
  };
  std::ranges::for_each(rule.registers, drop_if_popped);
  drop_if_popped(rule.return_address);
  if (rule.return_address == Location::Unchanged()) rule.return_address = Location::In(link);
}

class CfiMachine {
 public:
  CfiMachine(const Fde& fde, UnwindTableBuilder& expressions, std::vector<CfiRow>& rows)
      : fde_(fde), expressions_(expressions), rows_(rows), location_(fde.code.start) {}

  Status Run() {
    rows_.clear();
    rule_.signal_frame = fde_.cie.signal_frame;
    Execute(fde_.cie.instructions);
    initial_rule_ = rule_;
    Execute(fde_.instructions);
    MoveTo(fde_.code.end());
    if (cpu::kLinkRegister && fde_.cie.return_address_column < cpu::kRegisterCount) {
      const auto link = static_cast<Register>(fde_.cie.return_address_column);
      TakeInWhatThePltPushed(rows_);
      for (CfiRow& row : rows_) FindWhatIsInRegisters(row.rule, link);
    }
    if (problem_.empty()) return {};
    return RecordError(fde_.section_offset, problem_);
  }

 private:
  static constexpr size_t kMaxRememberedStates = 256;

  void Execute(ByteReader program) {
    program_ = program;
    while (!program_.at_end() && problem_.empty()) Execute(program_.Read<uint8_t>());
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
        Fail("it has the unknown instruction " + ToHex(opcode));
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
    const std::span<const uint8_t> bytes = ReadExpressionBytes();
    if (const auto simple = Simplify(bytes); simple && !simple->loads) {
      return (is_value ? Location::In : Location::At)(simple->base, simple->offset);
    }
    if (bytes.empty()) return {};
    return (is_value ? Location::Computed
                     : Location::AtComputed)(expressions_.AddExpression(bytes));
  }

  void DefineCfaByExpression() {
    if (rule_.cfa.kind == Cfa::Kind::kRegister) last_plain_cfa_ = rule_.cfa;
    const std::span<const uint8_t> bytes = ReadExpressionBytes();
    if (const auto simple = Simplify(bytes)) {
      rule_.cfa = simple->loads ? Cfa::LoadedFrom(simple->base, simple->offset, simple->addend)
                                : Cfa::At(simple->base, simple->offset);
    } else if (!bytes.empty()) {
      rule_.cfa = Cfa::Computed(expressions_.AddExpression(bytes));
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

  Location& Column(UnwindRule& rule, uint64_t column) {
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

  void Restore(uint64_t column) { Column(rule_, column) = Column(initial_rule_, column); }

  void Remember() {
    if (remembered_.size() == kMaxRememberedStates) Fail("it remembers too many states");
    remembered_.push_back(rule_);
  }

  void Recall() {
    if (remembered_.empty()) {
      Fail("it restores a state that it never remembered");
      return;
    }
    rule_ = remembered_.back();
    remembered_.pop_back();
  }

  void Advance(uint64_t units) { MoveTo(location_ + units * fde_.cie.code_alignment); }

  void MoveTo(Address location) {
    if (!fde_.code.Contains(location_) || location == location_) return;
    if (location < location_) Fail("its rows go backwards");
    rows_.emplace_back(location_, rule_);
    location_ = location;
  }

  void Fail(std::string problem) {
    if (problem_.empty()) problem_ = std::move(problem);
  }

  const Fde& fde_;
  UnwindTableBuilder& expressions_;
  std::vector<CfiRow>& rows_;
  ByteReader program_{{}};
  Address location_;
  UnwindRule rule_;
  UnwindRule initial_rule_;
  std::vector<UnwindRule> remembered_;
  Cfa last_plain_cfa_;
  Location untracked_column_;
  std::string problem_;
};

}  // namespace

Status RunCfiProgram(const Fde& fde, UnwindTableBuilder& expressions, std::vector<CfiRow>& rows) {
  return CfiMachine(fde, expressions, rows).Run();
}

}  // namespace vmp::internal
