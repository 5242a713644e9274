#include "codemap/internal/packed_rule.h"

#include <utility>

namespace vmp::internal {
namespace {

// From the base. Anything lower might be below the red zone, or be nonsense in some other way.
constexpr int64_t kLowestSlot = -cpu::kRedZoneSize;

// For a register that is not unchanged. kUnchanged if no code can say where it is.
size_t SlotCodeOf(size_t index, Location saved, int64_t return_offset) {
  if (saved == Location::Undefined()) return PackedRule::kLost;
  const int64_t offset = saved.offset - return_offset;
  const size_t code = NearestSlotCode(index, offset);
  const bool fits = saved == Location::AtCfa(saved.offset) && code < PackedRule::kLost &&
                    SlotOffset(index, code) == offset;
  return fits ? code : PackedRule::kUnchanged;
}

}  // namespace

std::optional<PackedRule> PackedRule::Common(const UnwindRule& rule) {
  const Register base = rule.cfa.base;
  const int64_t return_offset = rule.return_address.offset;
  if (rule.cfa != Cfa::At(base, rule.cfa.offset) || Raw(base) >= cpu::kRegisterCount ||
      rule.return_address != Location::AtCfa(rule.return_address.offset) || return_offset >= 0 ||
      rule.signal_frame || rule.interpreter != InterpreterSlots()) {
    return std::nullopt;
  }
  uint64_t bits = uint64_t{Raw(base)} << kBaseAt;
  const auto put_words = [&bits](int64_t bytes, size_t at, size_t width) {
    bits |= static_cast<uint64_t>(bytes / kWordSize) << at;
    return bytes >= 0 && bytes % kWordSize == 0 && bytes / kWordSize >> width == 0;
  };
  if (!put_words(rule.cfa.offset + return_offset, kDistanceAt, kDistanceBits) ||
      !put_words(-return_offset, kAboveAt, kAboveBits)) {
    return std::nullopt;
  }

  const bool loses_stack_pointer = rule[cpu::kStackPointer] == Location::Undefined();
  bits |= (loses_stack_pointer ? uint64_t{1} : 0) << kLosesStackPointerAt;
  bits |= (rule.return_address_signed ? uint64_t{1} : 0) << kSignedAt;
  // This runs for each row of each library, so it looks at each register's fields but once.
  uint64_t changed = 0;
  for (size_t i = cpu::kRegisterCount; i-- > 0;) {
    const Location location = rule.registers[i];
    changed =
        changed << 1 | ((Raw(location.kind) | Raw(location.base) | location.offset) != 0 ? 1 : 0);
  }
  const auto take = [&changed](Register reg) {
    const uint64_t bit = uint64_t{1} << Raw(reg);
    return (std::exchange(changed, changed & ~bit) & bit) != 0;
  };
  if (loses_stack_pointer) take(cpu::kStackPointer);
  for (size_t i = 0; i < cpu::kCalleeSaved.size() && changed != 0; ++i) {
    if (!take(cpu::kCalleeSaved[i])) continue;
    const Location saved = rule[cpu::kCalleeSaved[i]];
    const size_t code = SlotCodeOf(i, saved, return_offset);
    if (code == kUnchanged || int64_t{rule.cfa.offset} + saved.offset < kLowestSlot)
      return std::nullopt;
    bits |= code << (kSlotsAt + i * kSlotBits);
  }
  if (changed != 0) return std::nullopt;

  const bool loses_neither =
      !loses_stack_pointer && rule[cpu::kFramePointer] != Location::Undefined();
  if (loses_neither && base == cpu::kStackPointer) bits |= kPlainOnSp;
  if (loses_neither && base == cpu::kFramePointer) bits |= kPlainOnFp;
  return PackedRule(bits | kCommon);
}

UnwindRule PackedRule::Unpack() const {
  const auto above = static_cast<int32_t>(bytes_from_return_slot());
  UnwindRule rule{Cfa::At(base(), static_cast<int32_t>(return_distance()) + above),
                  Location::AtCfa(-above)};
  for (size_t i = 0; i < cpu::kCalleeSaved.size(); ++i) {
    if (const size_t code = slot_code(i); code != kUnchanged) {
      rule.registers[Raw(cpu::kCalleeSaved[i])] =
          code == kLost ? Location::Undefined()
                        : Location::AtCfa(static_cast<int32_t>(SlotOffset(i, code)) - above);
    }
  }
  rule.return_address_signed = is_signed();
  if (loses_stack_pointer()) rule.registers[Raw(cpu::kStackPointer)] = Location::Undefined();
  return rule;
}

}  // namespace vmp::internal
