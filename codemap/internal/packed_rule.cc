#include "codemap/internal/packed_rule.h"

namespace vmp::internal {

std::optional<PackedRule> PackedRule::Common(const UnwindRule& rule) {
  uint64_t bits = kCommon;
  const auto put = [&bits](int64_t value, size_t at, size_t width) {
    bits |= (static_cast<uint64_t>(value) & ((uint64_t{1} << width) - 1)) << at;
  };
  const int64_t return_offset = rule.return_address.offset;
  put(Raw(rule.cfa.base), kBaseAt, kBaseBits);
  put(rule.cfa.offset / kWordSize, kCfaAt, kCfaBits);
  put(-return_offset / kWordSize, kReturnAt, kReturnBits);
  if (rule[cpu::kStackPointer].kind == Location::Kind::kUndefined) put(1, kLosesStackPointerAt, 1);
  for (size_t i = 0; i < cpu::kCalleeSaved.size(); ++i) {
    const Location saved = rule[cpu::kCalleeSaved[i]];
    if (saved.kind == Location::Kind::kUndefined) put(kLost, kSlotsAt + i * kSlotBits, kSlotBits);
    if (saved.kind != Location::Kind::kAtCfa) continue;
    put((return_offset - saved.offset) / kWordSize, kSlotsAt + i * kSlotBits, kSlotBits);
  }
  // Whatever did not fit was dropped above, and shows as a difference here.
  const PackedRule packed(bits);
  if (packed.Unpack() != rule) return std::nullopt;
  return packed;
}

UnwindRule PackedRule::Unpack() const {
  UnwindRule rule{Cfa::At(base(), cfa_offset()), Location::AtCfa(return_offset())};
  for (size_t i = 0; i < cpu::kCalleeSaved.size(); ++i) {
    if (const int32_t words = words_below_return(i); words != 0) {
      rule.registers[Raw(cpu::kCalleeSaved[i])] =
          words == kLost ? Location::Undefined()
                         : Location::AtCfa(return_offset() - words * kWordSize);
    }
  }
  if (loses_stack_pointer()) rule.registers[Raw(cpu::kStackPointer)] = Location::Undefined();
  return rule;
}

}  // namespace vmp::internal
