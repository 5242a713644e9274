// Everything here is async-signal-safe.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <utility>

#include "codemap/unwind_rule.h"

namespace vmp::internal {

struct RareRule;

// A rule in one word, so that a step needs a single load to learn it. Nearly all compiled code fits
// the common form:
//
//   return slot    = base + return_distance
//   CFA            = return slot + bytes_from_return_slot
//   callee-saved i = [return slot + SlotOffset(i, slot_code(i))], or kUnchanged or kLost
//   stack pointer  = CFA, or undefined if loses_stack_pointer()
//
// Any other rule is rare. Its table stores it whole, and the word holds its index in that table. A
// lookup then binds it, which replaces the index by the rule's address.
//
// The slot codes take as many bits as the convention needs, and the two distances share the rest.
template <typename Convention>
class BasicPackedRule {
 public:
  static constexpr size_t kUnchanged = 0;
  static constexpr size_t kLost = (size_t{1} << Convention::kSlotBits) - 1;

  // Stands for the absence of a rule.
  constexpr BasicPackedRule() = default;
  // Gives nothing for a rule that is rare, and for any that ValidateRule would refuse.
  static std::optional<BasicPackedRule> Common(const UnwindRule& rule);
  static constexpr BasicPackedRule Rare(size_t index) {
    return FromBits(index << kTagBits | kRare);
  }
  static BasicPackedRule Bound(const RareRule* rule) { return FromBits(Address::Of(rule).value()); }
  static constexpr BasicPackedRule FromBits(uint64_t bits) { return BasicPackedRule(bits); }

  constexpr bool exists() const { return bits_ != 0; }
  constexpr bool is_common() const { return (bits_ & kCommon) != 0; }
  constexpr size_t rare_index() const { return bits_ >> kTagBits; }
  const RareRule& bound() const { return *Address(bits_).As<const RareRule>(); }

  // A plain rule is common, has the stack or the frame pointer for its base, and loses neither.
  constexpr bool is_plain_on_stack_pointer() const { return Field(0, kTagBits) == kPlainOnSp; }
  constexpr bool is_plain_on_frame_pointer() const { return Field(0, kTagBits) == kPlainOnFp; }

  // The remaining accessors are only for a common rule.
  constexpr Register base() const { return static_cast<Register>(Field(kBaseAt, kBaseBits)); }
  constexpr size_t return_distance() const { return Field(kDistanceAt, kDistanceBits) * kWordSize; }
  constexpr size_t bytes_from_return_slot() const {
    return Field(kAboveAt, kAboveBits) * kWordSize;
  }
  constexpr bool loses_stack_pointer() const { return Field(kLosesStackPointerAt, 1) != 0; }
  constexpr bool is_signed() const { return Field(kSignedAt, kSignedBits) != 0; }
  constexpr Provenance provenance() const {
    return static_cast<Provenance>(Field(kProvenanceAt, kProvenanceBits));
  }
  constexpr bool saves_registers() const { return bits_ >> kSlotsAt != 0; }
  constexpr size_t slot_code(size_t callee_saved_index) const {
    return Field(kSlotsAt + callee_saved_index * Convention::kSlotBits, Convention::kSlotBits);
  }
  UnwindRule Unpack() const;

  constexpr uint64_t bits() const { return bits_; }
  bool operator==(const BasicPackedRule&) const = default;

 private:
  static constexpr uint64_t kCommon = 1, kRare = 2, kPlainOnSp = 3, kPlainOnFp = 5;

  static constexpr size_t kTagBits = 3;
  static constexpr size_t kBaseBits = std::bit_width(cpu::kRegisterCount - 1);
  static constexpr size_t kSignedBits = kSignsReturnAddresses ? 1 : 0;
  static constexpr size_t kProvenanceBits = 2;
  static constexpr size_t kSlotsAt = 64 - Convention::kCalleeSaved.size() * Convention::kSlotBits;
  static constexpr size_t kProvenanceAt = kSlotsAt - kProvenanceBits;
  static constexpr size_t kSignedAt = kProvenanceAt - kSignedBits;
  static constexpr size_t kLosesStackPointerAt = kSignedAt - 1;
  static constexpr size_t kBaseAt = kLosesStackPointerAt - kBaseBits;
  // The distance counts words and follows a tag of three bits, so one mask gives it in bytes.
  static constexpr size_t kDistanceAt = kTagBits;
  static constexpr size_t kAboveBits = (kBaseAt - kDistanceAt) / 3;
  static constexpr size_t kAboveAt = kBaseAt - kAboveBits;
  static constexpr size_t kDistanceBits = kAboveAt - kDistanceAt;
  static_assert(kDistanceBits >= 13, "a frame of 64 KiB must fit the common form");

  constexpr explicit BasicPackedRule(uint64_t bits) : bits_(bits) {}
  constexpr size_t Field(size_t at, size_t width) const {
    return bits_ >> at & ((uint64_t{1} << width) - 1);
  }
  // Returns the rule's slot codes in their places, unless some register needs more than a code.
  static std::optional<uint64_t> PackSlots(const UnwindRule& rule);

  uint64_t bits_ = 0;
};

using PackedRule = BasicPackedRule<Abi>;

template <typename Convention>
std::optional<uint64_t> BasicPackedRule<Convention>::PackSlots(const UnwindRule& rule) {
  // This runs for every row that is imported, so it reads each register's location only once.
  uint64_t changed = 0;
  for (size_t i = cpu::kRegisterCount; i-- > 0;) {
    const Location location = rule.registers[i];
    const bool is_changed = (Raw(location.kind) | Raw(location.base) | location.offset) != 0;
    changed = changed << 1 | (is_changed ? 1 : 0);
  }
  const auto take = [&changed](Register reg) {
    const uint64_t bit = uint64_t{1} << Raw(reg);
    return (std::exchange(changed, changed & ~bit) & bit) != 0;
  };
  if (rule[cpu::kStackPointer] == Location::Undefined()) take(cpu::kStackPointer);

  uint64_t bits = 0;
  for (size_t i = 0; i < Convention::kCalleeSaved.size() && changed != 0; ++i) {
    if (!take(Convention::kCalleeSaved[i])) continue;
    const Location saved = rule[Convention::kCalleeSaved[i]];
    size_t code = kLost;
    if (saved != Location::Undefined()) {
      const int64_t offset = int64_t{saved.offset} - rule.return_address.offset;
      code = Convention::NearestSlotCode(i, offset);
      const bool has_code = saved == Location::AtCfa(saved.offset) && code != kUnchanged &&
                            code < kLost && Convention::SlotOffset(i, code) == offset;
      if (!has_code) return std::nullopt;
    }
    // A slot below the red zone is left for ValidateRule to judge.
    if (int64_t{rule.cfa.offset} + saved.offset < -Convention::kRedZoneSize) return std::nullopt;
    bits |= code << (kSlotsAt + i * Convention::kSlotBits);
  }
  return changed == 0 ? std::optional(bits) : std::nullopt;
}

template <typename Convention>
auto BasicPackedRule<Convention>::Common(const UnwindRule& rule) -> std::optional<BasicPackedRule> {
  const Register base = rule.cfa.base;
  const int64_t return_offset = rule.return_address.offset;
  if (rule.cfa != Cfa::At(base, rule.cfa.offset) || Raw(base) >= cpu::kRegisterCount ||
      rule.return_address != Location::AtCfa(rule.return_address.offset) || return_offset >= 0 ||
      rule.signal_frame || rule.interpreter != InterpreterSlots() ||
      (rule.return_address_signed && kSignedBits == 0) || rule.provenance > Provenance::kInferred) {
    return std::nullopt;
  }
  const std::optional<uint64_t> slots = PackSlots(rule);
  if (!slots) return std::nullopt;

  uint64_t bits = *slots | uint64_t{Raw(base)} << kBaseAt | kCommon;
  const auto put_words = [&bits](int64_t bytes, size_t at, size_t width) {
    bits |= static_cast<uint64_t>(bytes / kWordSize) << at;
    return bytes >= 0 && bytes % kWordSize == 0 && bytes / kWordSize >> width == 0;
  };
  if (!put_words(rule.cfa.offset + return_offset, kDistanceAt, kDistanceBits) ||
      !put_words(-return_offset, kAboveAt, kAboveBits)) {
    return std::nullopt;
  }

  const bool loses_stack_pointer = rule[cpu::kStackPointer] == Location::Undefined();
  if (loses_stack_pointer) bits |= uint64_t{1} << kLosesStackPointerAt;
  if (rule.return_address_signed) bits |= uint64_t{1} << kSignedAt;
  bits |= uint64_t{Raw(rule.provenance)} << kProvenanceAt;

  const bool loses_neither =
      !loses_stack_pointer && rule[cpu::kFramePointer] != Location::Undefined();
  if (loses_neither && base == cpu::kStackPointer) bits |= kPlainOnSp;
  if (loses_neither && base == cpu::kFramePointer) bits |= kPlainOnFp;
  return BasicPackedRule(bits);
}

template <typename Convention>
UnwindRule BasicPackedRule<Convention>::Unpack() const {
  const auto above = static_cast<int32_t>(bytes_from_return_slot());
  UnwindRule rule{.cfa = Cfa::At(base(), static_cast<int32_t>(return_distance()) + above),
                  .return_address = Location::AtCfa(-above),
                  .return_address_signed = is_signed(),
                  .provenance = provenance()};
  for (size_t i = 0; i < Convention::kCalleeSaved.size(); ++i) {
    const size_t code = slot_code(i);
    if (code == kUnchanged) continue;
    const auto offset = static_cast<int32_t>(Convention::SlotOffset(i, code)) - above;
    rule.registers[Raw(Convention::kCalleeSaved[i])] =
        code == kLost ? Location::Undefined() : Location::AtCfa(offset);
  }
  if (loses_stack_pointer()) rule.registers[Raw(cpu::kStackPointer)] = Location::Undefined();
  return rule;
}

}  // namespace vmp::internal
