// Everything here is async-signal-safe.
#pragma once

#include <cstdint>
#include <optional>

#include "codemap/unwind_rule.h"

namespace vmp::internal {

struct RareRule;

// A rule in one word. Nearly all compiled code fits the common form:
//
//   return slot    = base + return_distance
//   CFA            = return slot + bytes_from_return_slot
//   callee-saved i = [return slot + SlotOffset(i, slot_code(i))], or kUnchanged or kLost
//   stack pointer  = CFA, or undefined if loses_stack_pointer()
//
// Any other rule is rare: it stands whole in its table, and the word holds its index there or, once
// it is bound, its address.
class PackedRule {
 public:
  // No rule.
  constexpr PackedRule() = default;
  // None for a rule that is rare, and for any that FindNonsense would refuse.
  static std::optional<PackedRule> Common(const UnwindRule& rule);
  static constexpr PackedRule Rare(size_t index) { return PackedRule(index << kTagBits | kRare); }
  static PackedRule Bound(const RareRule* rule) { return PackedRule(Address::Of(rule).value()); }
  static constexpr PackedRule FromBits(uint64_t bits) { return PackedRule(bits); }

  constexpr bool exists() const { return bits_ != 0; }
  constexpr bool is_common() const { return (bits_ & kCommon) != 0; }
  constexpr size_t rare_index() const { return bits_ >> kTagBits; }
  const RareRule& bound() const { return *Address(bits_).As<const RareRule>(); }

  // A plain rule is common, has the stack or the frame pointer for its base, and loses neither.
  constexpr bool is_plain_on_stack_pointer() const { return Field(0, kTagBits) == kPlainOnSp; }
  constexpr bool is_plain_on_frame_pointer() const { return Field(0, kTagBits) == kPlainOnFp; }

  // The rest is only for a common rule.
  constexpr Register base() const { return static_cast<Register>(Field(kBaseAt, kBaseBits)); }
  constexpr size_t return_distance() const { return Field(kDistanceAt, kDistanceBits) * kWordSize; }
  constexpr size_t bytes_from_return_slot() const {
    return Field(kAboveAt, kAboveBits) * kWordSize;
  }
  constexpr bool loses_stack_pointer() const { return Field(kLosesStackPointerAt, 1) != 0; }
  constexpr bool is_signed() const { return Field(kSignedAt, 1) != 0; }
  constexpr bool saves_registers() const { return bits_ >> kSlotsAt != 0; }
  constexpr size_t slot_code(size_t callee_saved_index) const {
    return Field(kSlotsAt + callee_saved_index * kSlotBits, kSlotBits);
  }
  static constexpr size_t kUnchanged = 0;
  static constexpr size_t kLost = (size_t{1} << kSlotBits) - 1;
  UnwindRule Unpack() const;

  constexpr uint64_t bits() const { return bits_; }
  bool operator==(const PackedRule&) const = default;

 private:
  static constexpr uint64_t kCommon = 1, kRare = 2, kPlainOnSp = 3, kPlainOnFp = 5;
  // The distance lies where one mask gives it in bytes.
  static constexpr size_t kTagBits = 3, kDistanceBits = 19, kAboveBits = 10, kBaseBits = 5;
  static constexpr size_t kDistanceAt = kTagBits;
  static constexpr size_t kAboveAt = kDistanceAt + kDistanceBits;
  static constexpr size_t kBaseAt = kAboveAt + kAboveBits;
  static constexpr size_t kLosesStackPointerAt = kBaseAt + kBaseBits;
  static constexpr size_t kSignedAt = kLosesStackPointerAt + 1;
  static constexpr size_t kSlotsAt = kSignedAt + 1;
  static_assert(kSlotsAt + cpu::kCalleeSaved.size() * kSlotBits <= 64);

  constexpr explicit PackedRule(uint64_t bits) : bits_(bits) {}
  constexpr size_t Field(size_t at, size_t width) const {
    return bits_ >> at & ((uint64_t{1} << width) - 1);
  }

  uint64_t bits_ = 0;
};

}  // namespace vmp::internal
