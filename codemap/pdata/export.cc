#include "codemap/pdata/export.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>

#include "codemap/pdata/epilogue.h"
#include "codemap/pdata/format.h"

namespace vmp::pdata {
namespace {

using Kind = Location::Kind;

constexpr uint8_t kLongestFunction = UINT8_MAX;

uint8_t NumberOf(Register reg) {
  return static_cast<uint8_t>(std::ranges::find(kRegisterByNumber, reg) -
                              kRegisterByNumber.begin());
}

// A stack slot at a constant distance from a register.
struct Slot {
  Register base;
  int64_t offset;
};

std::optional<Slot> SlotOf(const UnwindRule& rule, Location location) {
  if (location.kind == Kind::kAtRegister) return Slot{location.base, location.offset};
  if (location.kind != Kind::kAtCfa || rule.cfa.kind != Cfa::Kind::kRegister) return std::nullopt;
  return Slot{rule.cfa.base, int64_t{rule.cfa.offset} + location.offset};
}

class CodeWriter {
 public:
  void Add(Operation operation, uint8_t operand) {
    codes_.push_back(std::bit_cast<uint16_t>(
        UnwindCode{.operation = operation, .operand = static_cast<uint8_t>(operand & 15)}));
  }

  void Add(Operation operation, uint8_t operand, int64_t number) {
    Add(operation, operand);
    codes_.push_back(static_cast<uint16_t>(number));
    codes_.push_back(static_cast<uint16_t>(number >> 16));
  }

  std::vector<uint8_t> Finish(UnwindInfoHeader header) {
    header.code_count = static_cast<uint8_t>(codes_.size());
    if (codes_.size() % 2 != 0) codes_.push_back(0);
    std::vector<uint8_t> bytes(sizeof header + codes_.size() * sizeof(UnwindCode));
    std::memcpy(bytes.data(), &header, sizeof header);
    std::ranges::copy(std::as_bytes(std::span(codes_)),
                      std::as_writable_bytes(std::span(bytes)).begin() + sizeof header);
    return bytes;
  }

 private:
  std::vector<uint16_t> codes_;
};

// The system finds every slot at or above one frame base. That is the stack pointer, or up to 240
// bytes below any other register.
std::optional<std::vector<uint8_t>> Encode(const UnwindRule& rule) {
  const std::optional<Slot> return_slot = SlotOf(rule, rule.return_address);
  if (!return_slot || rule.signal_frame || return_slot->base == Register::kRax) return std::nullopt;
  const Register base = return_slot->base;

  std::vector<std::pair<Register, int64_t>> saved;
  int64_t lowest = std::min<int64_t>(return_slot->offset, 0);
  for (const Register reg : cpu::kCalleeSaved) {
    if (rule[reg].kind == Kind::kUnchanged || rule[reg].kind == Kind::kUndefined) continue;
    const std::optional<Slot> slot = SlotOf(rule, rule[reg]);
    if (!slot || slot->base != base) return std::nullopt;
    saved.emplace_back(reg, slot->offset);
    lowest = std::min(lowest, slot->offset);
  }
  const int64_t units = (kFrameOffsetUnit - 1 - lowest) / kFrameOffsetUnit;
  if (units > (base == cpu::kStackPointer ? 0 : 15)) return std::nullopt;
  const int64_t below = units * kFrameOffsetUnit;

  // The system must not look for an epilogue in the code. It would take any jump out of so small a
  // function for a tail call, and would pop a return's arguments. Windows does not look in version
  // 2, and Wine does not look within a prologue, so each function is all prologue.
  UnwindInfoHeader header{.version = 2, .prologue_size = kLongestFunction};
  CodeWriter codes;
  if (base != cpu::kStackPointer) {
    header.frame_register = NumberOf(base) & 15;
    header.frame_offset = static_cast<uint8_t>(units) & 15;
    codes.Add(Operation::kSetFrameRegister, 0);
  }
  for (const auto& [reg, offset] : saved)
    codes.Add(Operation::kSaveFar, NumberOf(reg), below + offset);
  if (const int64_t size = below + return_slot->offset; size > 0)
    codes.Add(Operation::kAllocateLarge, 1, size);
  return codes.Finish(header);
}

// The system looks a caller up at its return address, and pops nothing but that. So it needs there
// the rule of the call, from before the callee has popped any arguments. The call's last byte may
// have the rule from after that.
std::optional<UnwindRule> RuleForSystem(const UnwindTable& rules, std::span<const uint8_t> code,
                                        uint32_t offset) {
  const bool may_be_return_address = MayEndInCall(code.first(offset));
  return rules.RuleAt(CodeOffset{may_be_return_address ? offset - 2 : offset});
}

// Lengthens the last function if it can, and otherwise adds as many as it takes.
void Append(uint32_t begin, uint32_t end, const std::vector<uint8_t>& info,
            std::vector<ExportedTable::Function>& functions) {
  if (!functions.empty() && Raw(functions.back().end) == begin &&
      functions.back().unwind_info == info) {
    begin = Raw(functions.back().begin);
    functions.pop_back();
  }
  for (uint32_t size = 0; begin < end; begin += size) {
    size = std::min<uint32_t>(end - begin, kLongestFunction);
    functions.push_back({CodeOffset{begin}, CodeOffset{begin + size}, info});
  }
}

}  // namespace

ExportedTable ExportTable(const UnwindTable& rules, std::span<const uint8_t> code) {
  const auto size = static_cast<uint32_t>(code.size());
  std::set<uint32_t> boundaries = {size};
  for (size_t i = 0; i < rules.row_count(); ++i) {
    for (const uint32_t further : {0U, 1U, 2U})
      boundaries.insert(std::min(Raw(rules.row(i).start) + further, size));
  }

  ExportedTable table;
  std::set<int32_t> return_offsets;
  for (auto begin = boundaries.begin(); *begin < size; ++begin) {
    const std::optional<UnwindRule> rule = RuleForSystem(rules, code, *begin);
    if (!rule) continue;
    const Location return_address = rule->return_address;
    if (return_address.kind == Kind::kAtCfa) return_offsets.insert(return_address.offset);
    const std::optional<std::vector<uint8_t>> info = Encode(*rule);
    // Code that has its return address in a register is making no call, and a root has no caller.
    if (!info && return_address.kind != Kind::kRegisterValue &&
        return_address.kind != Kind::kUndefined)
      table.problem = "the system's unwind codes cannot express one of its rules";
    if (!info) continue;

    Append(*begin, *std::next(begin), *info, table.functions);
  }
  if (return_offsets.size() > 1) {
    table.problem =
        "a tail call moves its return address, so its callers can be unwound only if they keep a "
        "frame pointer";
  }
  return table;
}

}  // namespace vmp::pdata
