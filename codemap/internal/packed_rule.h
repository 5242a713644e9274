// Everything here is async-signal-safe.
#pragma once

#include <cstdint>
#include <optional>

#include "codemap/unwind_rule.h"

namespace vmp::internal {

// A rule in one word. Nearly all compiled code fits the common form:
//
//   CFA            = base + cfa_offset
//   return address = [CFA + return_offset]
//   callee-saved i = [CFA + return_offset - words_below_return(i) * 8], or unchanged for 0 words,
//                    or undefined for kLost
//   stack pointer  = CFA, or undefined if loses_stack_pointer()
//
// Any other rule is rare: it stands whole in its table, and the word holds its index.
class PackedRule {
 public:
  // No rule.
  constexpr PackedRule() = default;
  static std::optional<PackedRule> Common(const UnwindRule& rule);
  static constexpr PackedRule Rare(size_t index) { return PackedRule(index << kTagBits | kRare); }

  constexpr bool exists() const { return bits_ != 0; }
  constexpr bool is_common() const { return (bits_ & kCommon) != 0; }
  constexpr size_t rare_index() const { return bits_ >> kTagBits; }

  constexpr Register base() const { return static_cast<Register>(Field(kBaseAt, kBaseBits)); }
  constexpr int32_t cfa_offset() const { return Field(kCfaAt, kCfaBits) * kWordSize; }
  constexpr int32_t return_offset() const { return -Field(kReturnAt, kReturnBits) * kWordSize; }
  constexpr int32_t words_below_return(size_t callee_saved_index) const {
    return Field(kSlotsAt + callee_saved_index * kSlotBits, kSlotBits);
  }
  static constexpr int32_t kLost = 15;
  constexpr bool loses_stack_pointer() const { return Field(kLosesStackPointerAt, 1) != 0; }
  constexpr bool saves_registers() const { return bits_ >> kSlotsAt != 0; }
  // Only for a common rule.
  UnwindRule Unpack() const;

  constexpr uint64_t bits() const { return bits_; }
  bool operator==(const PackedRule&) const = default;

 private:
  static constexpr uint64_t kCommon = 1;
  static constexpr uint64_t kRare = 2;
  static constexpr size_t kTagBits = 2, kBaseBits = 5, kCfaBits = 20, kReturnBits = 9;
  static constexpr size_t kSlotBits = 4;
  static constexpr size_t kBaseAt = kTagBits;
  static constexpr size_t kCfaAt = kBaseAt + kBaseBits;
  static constexpr size_t kReturnAt = kCfaAt + kCfaBits;
  static constexpr size_t kLosesStackPointerAt = kReturnAt + kReturnBits;
  static constexpr size_t kSlotsAt = kLosesStackPointerAt + 1;
  static_assert(kSlotsAt + cpu::kCalleeSaved.size() * kSlotBits <= 64);

  constexpr explicit PackedRule(uint64_t bits) : bits_(bits) {}
  constexpr int32_t Field(size_t at, size_t width) const {
    return static_cast<int32_t>(bits_ >> at & ((uint64_t{1} << width) - 1));
  }

  uint64_t bits_ = 0;
};

}  // namespace vmp::internal
