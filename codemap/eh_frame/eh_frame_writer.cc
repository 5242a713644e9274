#include "codemap/eh_frame/eh_frame_writer.h"

#include <algorithm>
#include <utility>

#include "codemap/eh_frame/dwarf_opcodes.h"
#include "codemap/eh_frame/export.h"
#include "codemap/internal/out_of_memory.h"
#include "codemap/internal/table_data.h"
#include "codemap/layouts.h"

namespace vmp {
namespace internal {
namespace {

using Kind = Location::Kind;

// A row may start at any byte, and a slot may lie at any offset, so neither is scaled.
constexpr int kCodeAlignment = 1;
constexpr int kDataAlignment = -1;

constexpr uint64_t kReturnAddressColumn =
    cpu::kLinkRegister ? Raw(cpu::kLinkRegister.value_or(Register{})) : cpu::kDwarfProgramCounter;

// The bits of a user address that lie below a pointer-authentication code.
constexpr uint64_t kUnsignedAddressMask = (uint64_t{1} << 48) - 1;

// The link register shares its column with the return address. Only an interrupted caller can tell.
bool NeedsTwoReturnColumns(const UnwindRule& rule) {
  if (!cpu::kLinkRegister || !rule.signal_frame) return false;
  return rule[cpu::kLinkRegister.value_or(Register{})] != rule.return_address;
}

bool IsInMemory(Kind kind) {
  return kind == Kind::kAtCfa || kind == Kind::kAtRegister || kind == Kind::kAtExpression;
}

// Writes the call frame instructions that turn one rule into the next. It keeps to those that every
// unwinder knows: LLDB, for one, has long lacked DW_CFA_val_offset.
class CfiWriter {
 public:
  CfiWriter(ByteWriter& out, const TableData* table) : out_(out), table_(table) {}

  void Advance(uint32_t bytes) {
    if (bytes < dw_cfa::kAdvanceLoc) {
      out_.Byte(static_cast<uint8_t>(dw_cfa::kAdvanceLoc | bytes));
    } else {
      out_.Byte(dw_cfa::kAdvanceLoc4).Write<uint32_t>(bytes);
    }
  }

  void Change(const UnwindRule& from, const UnwindRule& to) {
    if (to.cfa != from.cfa) SetCfa(to.cfa);
    if (to.return_address != from.return_address || IsSigned(to) != IsSigned(from))
      SetReturnAddress(to);
    for (size_t column = 0; column < cpu::kRegisterCount; ++column) {
      const Location location = LocationOf(to, column);
      if (column != kReturnAddressColumn && location != LocationOf(from, column))
        SetColumn(column, location);
    }
  }

  void SetCfa(const Cfa& cfa) {
    // LLVM's libunwind takes a base of register 0 to mean that there is an expression.
    if (cfa.kind == Cfa::Kind::kRegister && cfa.offset >= 0 && Raw(cfa.base) != 0) {
      out_.Byte(dw_cfa::kDefCfa).Uleb(Raw(cfa.base)).Uleb(static_cast<uint32_t>(cfa.offset));
      return;
    }
    ByteWriter expression = cfa.kind == Cfa::Kind::kExpression ? TableExpression(cfa.offset)
                                                               : RegisterPlus(cfa.base, cfa.offset);
    if (cfa.kind == Cfa::Kind::kLoaded) {
      expression.Byte(dw_op::kDeref);
      if (cfa.addend > 0)
        expression.Byte(dw_op::kPlusUconst).Uleb(static_cast<uint32_t>(cfa.addend));
      if (cfa.addend < 0) expression.Byte(dw_op::kConsts).Sleb(cfa.addend).Byte(dw_op::kPlus);
    }
    out_.Byte(dw_cfa::kDefCfaExpression).Uleb(expression.size()).Bytes(expression.bytes());
  }

  // A rule says only that its return address may be signed, and not with which key or modifier. So
  // the unwinder is told to strip the signature, and not to authenticate it.
  void SetReturnAddress(const UnwindRule& rule) {
    if (!IsSigned(rule)) {
      SetColumn(kReturnAddressColumn, rule.return_address);
      return;
    }
    ByteWriter value = ExpressionFor(rule.return_address);
    if (IsInMemory(rule.return_address.kind)) value.Byte(dw_op::kDeref);
    value.Byte(dw_op::kConstu).Uleb(kUnsignedAddressMask).Byte(dw_op::kAnd);
    SetByExpression(dw_cfa::kValExpression, kReturnAddressColumn, value);
  }

 private:
  static bool IsSigned(const UnwindRule& rule) {
    return kSignsReturnAddresses && rule.return_address_signed &&
           rule.return_address.kind != Kind::kUndefined;
  }

  // A caller whose stack pointer is lost has a rule that does without it. An unwinder still needs
  // some value to go on, and the CFA is as good as any.
  static Location LocationOf(const UnwindRule& rule, size_t column) {
    const Location location = rule.registers[column];
    const bool is_lost_sp = column == Raw(cpu::kStackPointer) && location.kind == Kind::kUndefined;
    return is_lost_sp ? Location::Unchanged() : location;
  }

  void SetColumn(uint64_t column, Location location) {
    const bool is_in_register = location.kind == Kind::kRegisterValue && location.offset == 0;
    const bool is_in_place =
        is_in_register && Raw(location.base) == column && location.base != cpu::kStackPointer;
    if (location.kind == Kind::kUnchanged || is_in_place) {
      out_.Byte(static_cast<uint8_t>(dw_cfa::kRestore | column));
    } else if (location.kind == Kind::kUndefined) {
      out_.Byte(dw_cfa::kUndefined).Uleb(column);
    } else if (location.kind == Kind::kAtCfa && location.offset <= 0) {
      out_.Byte(static_cast<uint8_t>(dw_cfa::kOffset | column))
          .Uleb(static_cast<uint64_t>(int64_t{location.offset} / kDataAlignment));
    } else if (location.kind == Kind::kAtCfa) {
      out_.Byte(dw_cfa::kOffsetExtendedSf).Uleb(column).Sleb(location.offset / kDataAlignment);
    } else if (is_in_register && location.base != cpu::kStackPointer) {
      out_.Byte(dw_cfa::kRegister).Uleb(column).Uleb(Raw(location.base));
    } else {
      SetByExpression(IsInMemory(location.kind) ? dw_cfa::kExpression : dw_cfa::kValExpression,
                      column, ExpressionFor(location));
    }
  }

  void SetByExpression(uint8_t opcode, uint64_t column, const ByteWriter& expression) {
    out_.Byte(opcode).Uleb(column).Uleb(expression.size()).Bytes(expression.bytes());
  }

  // Computes the location's address if it is in memory, and otherwise its value. The unwinder
  // begins the evaluation with the CFA on the stack.
  ByteWriter ExpressionFor(Location location) const {
    if (location.kind == Kind::kAtExpression || location.kind == Kind::kExpressionValue)
      return TableExpression(location.offset);
    if (location.kind == Kind::kAtRegister || location.kind == Kind::kRegisterValue)
      return RegisterPlus(location.base, location.offset);
    return ByteWriter().Byte(dw_op::kConsts).Sleb(location.offset).Byte(dw_op::kPlus);
  }

  static ByteWriter RegisterPlus(Register base, int32_t offset) {
    return ByteWriter().Byte(static_cast<uint8_t>(dw_op::kBreg0 + Raw(base))).Sleb(offset);
  }

  ByteWriter TableExpression(int32_t id) const {
    return ByteWriter().Bytes(table_->expressions[static_cast<size_t>(id)]);
  }

  ByteWriter& out_;
  const TableData* table_;
};

}  // namespace

std::vector<FdeExtent> SplitIntoFdes(const UnwindTable& rules, size_t code_size) {
  std::vector<FdeExtent> extents;
  std::optional<UnwindRule> previous;
  for (size_t i = 0; i < rules.row_count(); ++i) {
    const UnwindTable::Row row = rules.row(i);
    if (Raw(row.start) >= code_size) break;
    const bool continues = previous && row.rule && previous->signal_frame == row.rule->signal_frame;
    if (previous && !continues) extents.back().size = Raw(row.start) - Raw(extents.back().start);
    if (row.rule && !continues) extents.push_back({row.start, code_size - Raw(row.start)});
    previous = row.rule;
  }
  return extents;
}

Status EhFrameWriter::Add(const UnwindTable& rules, AddressRange code) {
  if (code.size > INT32_MAX) return InvalidArgument("the code is 2 GiB or larger");
  for (const FdeExtent extent : SplitIntoFdes(rules, code.size)) {
    const UnwindTable part = rules.Slice(extent.start, extent.size);
    const size_t cie_offset = out_.size();
    AddCie(part.row(0).rule.value_or(UnwindRule()).signal_frame);
    Status added = AddFde(part, {code.start + Raw(extent.start), extent.size}, cie_offset);
    if (!added.ok()) return added;
  }
  return {};
}

void EhFrameWriter::AddCie(bool is_signal_frame) {
  constexpr uint8_t kVersion = 1;
  const size_t length = out_.BeginLength();
  out_.Write<uint32_t>(0).Byte(kVersion).Text(is_signal_frame ? "zRS" : "zR");
  out_.Uleb(kCodeAlignment).Sleb(kDataAlignment).Uleb(kReturnAddressColumn);
  const uint8_t pointer_encoding =
      section_address_ ? dw_eh_pe::kPcrel | dw_eh_pe::kSdata4 : dw_eh_pe::kAbsptr;
  out_.Uleb(sizeof pointer_encoding).Byte(pointer_encoding);

  CfiWriter cfi(out_, nullptr);
  cfi.SetCfa(layouts::AtEntry().cfa);
  if (!cpu::kLinkRegister) cfi.SetReturnAddress(layouts::AtEntry());
  out_.PadWithZerosTo(kWordSize);
  out_.EndLength(length);
}

Status EhFrameWriter::AddFde(const UnwindTable& rules, AddressRange code, size_t cie_offset) {
  fdes_.push_back({code.start, out_.size()});
  const size_t length = out_.BeginLength();
  out_.Write<uint32_t>(static_cast<uint32_t>(out_.size() - cie_offset));
  if (section_address_) {
    const auto distance = static_cast<int64_t>(code.start - (*section_address_ + out_.size()));
    if (!std::in_range<int32_t>(distance))
      return InvalidArgument("the section's address is 2 GiB or more from the code");
    out_.Write<int32_t>(static_cast<int32_t>(distance));
    out_.Write<uint32_t>(static_cast<uint32_t>(code.size));
  } else {
    out_.Write<Address>(code.start).Write<uint64_t>(code.size);
  }
  out_.Uleb(0);  // There is no augmentation data.

  CfiWriter cfi(out_, TableAccess::DataOf(rules));
  UnwindTable::Row previous{{}, layouts::AtEntry()};
  for (size_t i = 0; i < rules.row_count(); ++i) {
    const UnwindTable::Row row = rules.row(i);
    if (!row.rule || !previous.rule) break;
    if (NeedsTwoReturnColumns(*row.rule))
      return InvalidArgument("DWARF cannot give both a signal frame's pc and its link register");
    if (i > 0) cfi.Advance(Raw(row.start) - Raw(previous.start));
    cfi.Change(*previous.rule, *row.rule);
    previous = row;
  }
  out_.PadWithZerosTo(kWordSize);
  out_.EndLength(length);
  return {};
}

std::vector<uint8_t> EhFrameWriter::Finish() {
  out_.Write<uint32_t>(0);
  return std::move(out_).Take();
}

}  // namespace internal

Result<std::vector<uint8_t>> ExportEhFrame(const UnwindTable& rules, AddressRange code,
                                           std::optional<Address> section_address) {
  return internal::FailIfOutOfMemory([&]() -> Result<std::vector<uint8_t>> {
    internal::EhFrameWriter writer(section_address);
    if (const Status added = writer.Add(rules, code); !added.ok()) return added.error();
    return writer.Finish();
  });
}

}  // namespace vmp
