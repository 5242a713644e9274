#pragma once

#include <cstdint>
#include <optional>

#include "codemap/cpu.h"

namespace vmp::machine {

// What a register or a stack slot holds, as a symbolic base plus a constant offset. The bases stand
// for numbers that are known only at run time, so two values can be compared only if they have the
// same base.
struct Value {
  enum class Base : uint32_t {
    kUnknown,
    // The stack address from which the frame is measured. For inference that is the stack pointer
    // at the function's entry. For RuleAssembler, which is told where the CFA is, it is the CFA.
    kOrigin,
    kReturnAddress,
    // One base for each register: what it held at the function's entry.
    kFirstIncoming,
    // The rest are anchors. An anchor names a stack address whose distance from the origin is
    // unknown, such as the stack pointer after `and rsp, -32`. Slots can still be found from it.
    kFirstAnchor = kFirstIncoming + cpu::kRegisterCount,
  };

  static constexpr Value FromOrigin(int32_t offset) { return {Base::kOrigin, offset}; }
  static constexpr Value ReturnAddress() { return {Base::kReturnAddress}; }
  static constexpr Value Incoming(Register reg) {
    return {Base{Raw(Base::kFirstIncoming) + Raw(reg)}};
  }
  // The stack address that `reg` holds where a rule was given, if the rule does not say more.
  static constexpr Value InitialAnchor(Register reg) {
    return {Base{Raw(Base::kFirstAnchor) + Raw(reg)}};
  }
  // Any other anchor. It is up to the caller to give different addresses different numbers.
  static constexpr Value Anchor(uint32_t number) {
    return {Base{Raw(Base::kFirstAnchor) + uint32_t{cpu::kRegisterCount} + number}};
  }

  bool is_known() const { return base != Base::kUnknown; }
  bool is_from_origin() const { return base == Base::kOrigin; }
  bool is_anchored() const { return base >= Base::kFirstAnchor; }
  bool is_stack_address() const { return is_from_origin() || is_anchored(); }

  // The callee-saved register whose incoming value this is, if any.
  std::optional<Register> SavedRegister() const {
    const uint32_t number = Raw(base) - Raw(Base::kFirstIncoming);
    if (number >= cpu::kRegisterCount || offset != 0) return std::nullopt;
    const auto reg = static_cast<Register>(number);
    return internal::IsCalleeSaved(reg) ? std::optional(reg) : std::nullopt;
  }
  // Whether an unwinder has to recover it: it is the return address or a callee-saved register.
  bool is_needed_by_caller() const { return *this == ReturnAddress() || SavedRegister(); }

  Value Plus(int64_t bytes) const {
    constexpr int64_t kLargestOffset = 1 << 28;  // Keeps the difference of any two within 32 bits.
    const int64_t sum = offset + bytes;
    if (!is_known() || sum > kLargestOffset || sum < -kLargestOffset ||
        (base == Base::kReturnAddress && bytes != 0))
      return {};
    return {base, static_cast<int32_t>(sum)};
  }
  bool operator==(const Value&) const = default;

  Base base = Base::kUnknown;
  int32_t offset = 0;
};

}  // namespace vmp::machine
