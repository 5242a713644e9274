#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "codemap/address.h"
#include "codemap/cpu.h"

namespace vmp {

// A DWARF expression in one table. See UnwindTableBuilder::AddExpression.
enum class ExpressionId : int32_t {};

// How to find the canonical frame address: the caller's stack pointer once this frame has
// returned, and so after any arguments that the return pops.
struct Cfa {
  enum class Kind : uint8_t { kRegister, kLoaded, kExpression };

  // CFA = base + offset
  static constexpr Cfa At(Register base, int32_t offset) { return {Kind::kRegister, base, offset}; }
  // CFA = [base + offset] + addend
  static constexpr Cfa LoadedFrom(Register base, int32_t offset, int32_t addend = 0) {
    return {Kind::kLoaded, base, offset, addend};
  }
  static constexpr Cfa Computed(ExpressionId id) { return {Kind::kExpression, {}, Raw(id)}; }

  bool operator==(const Cfa&) const = default;

  Kind kind = Kind::kRegister;
  Register base = cpu::kStackPointer;
  int32_t offset = 0;  // For kExpression, the ExpressionId.
  int32_t addend = 0;
};

// Where a value is, in terms of this frame's registers and its CFA.
struct Location {
  enum class Kind : uint8_t {
    kUnchanged,
    kUndefined,
    kAtCfa,
    kAtRegister,
    kAtExpression,
    kCfaValue,
    kRegisterValue,
    kExpressionValue,
  };

  // The register still holds the caller's value. A scratch register never does.
  static constexpr Location Unchanged() { return {}; }
  // The value is lost. An undefined return address marks the outermost frame of a stack.
  static constexpr Location Undefined() { return {Kind::kUndefined}; }
  // value = [CFA + offset]
  static constexpr Location AtCfa(int32_t offset) { return {Kind::kAtCfa, {}, offset}; }
  // value = [base + offset]
  static constexpr Location At(Register base, int32_t offset) {
    return {Kind::kAtRegister, base, offset};
  }
  // value = [expression]
  static constexpr Location AtComputed(ExpressionId id) {
    return {Kind::kAtExpression, {}, Raw(id)};
  }
  // value = CFA + offset
  static constexpr Location CfaPlus(int32_t offset) { return {Kind::kCfaValue, {}, offset}; }
  // value = base + offset
  static constexpr Location In(Register base, int32_t offset = 0) {
    return {Kind::kRegisterValue, base, offset};
  }
  // value = expression
  static constexpr Location Computed(ExpressionId id) {
    return {Kind::kExpressionValue, {}, Raw(id)};
  }

  bool operator==(const Location&) const = default;

  Kind kind = Kind::kUnchanged;
  Register base{};
  int32_t offset = 0;  // For the expression kinds, the ExpressionId.
};

// Where a generated interpreter keeps the function that it is running. The walker adds an
// interpreted frame if this address lies in registered bytecode:
//
//   function + (position >> position_shift) + bias
//
// Either location may be left undefined, and then counts as zero.
struct InterpreterSlots {
  constexpr bool present() const {
    return function.kind != Location::Kind::kUndefined ||
           position.kind != Location::Kind::kUndefined;
  }
  bool operator==(const InterpreterSlots&) const = default;

  Location function = Location::Undefined();
  Location position = Location::Undefined();
  uint8_t position_shift = 0;
  int32_t bias = 0;
};

// Where a rule came from, and so how far to trust a frame that was left by it.
enum class Provenance : uint8_t {
  kVm,        // The VM gave it, by hand or through RuleAssembler.
  kCompiler,  // It was read from a compiler's unwind data.
  kInferred,  // It was worked out from the machine code.
  // These two describe frames, and are never a rule's.
  kGuessed,  // There was no rule, so the walk assumed that the frame kept a frame pointer.
  kNone,     // The frame is interpreted, or there was neither a rule nor a guess.
};

// How to leave a frame from one range of instructions.
struct UnwindRule {
  // A copy of this rule in which the caller's value of `reg` is at `location`.
  constexpr UnwindRule With(Register reg, Location location) const {
    UnwindRule rule = *this;
    rule.registers[Raw(reg)] = location;
    return rule;
  }
  constexpr Location operator[](Register reg) const { return registers[Raw(reg)]; }
  // Two rules are equal if they step alike, wherever they came from.
  constexpr bool operator==(const UnwindRule& other) const {
    return cfa == other.cfa && return_address == other.return_address &&
           registers == other.registers && interpreter == other.interpreter &&
           signal_frame == other.signal_frame &&
           return_address_signed == other.return_address_signed;
  }

  Cfa cfa;
  Location return_address;
  // The caller's registers. Its stack pointer is the CFA unless it is given a location here. If it
  // is undefined, the CFA is only a lower bound for it, and the caller needs a rule that does
  // without it.
  std::array<Location, cpu::kRegisterCount> registers{};
  InterpreterSlots interpreter;
  // The caller was interrupted, so the "return address" is the exact instruction it resumes at.
  bool signal_frame = false;
  // The return address may carry a pointer-authentication code, which the walker strips.
  bool return_address_signed = false;
  // ImportEhFrame and InferRules set this, and a rule keeps it when it is copied to another table.
  Provenance provenance = Provenance::kVm;
};

// Such as "cfa=rbp+16 ra=[cfa-8] rbp=[cfa-16]".
std::string ToString(const UnwindRule& rule);

}  // namespace vmp
