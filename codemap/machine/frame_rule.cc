#include "codemap/machine/frame_rule.h"

namespace vmp::machine {
namespace {

using cpu::kFramePointer;
using cpu::kStackPointer;

// A signal overwrites whatever lies there.
bool IsBelowRedZone(const SymbolicFrame& frame, Value address) {
  return address.base == frame.sp().base &&
         address.offset < frame.sp().offset - internal::Abi::kRedZoneSize;
}

// A register that is at a known distance from `address`. In order of preference, that is the frame
// pointer, the stack pointer, a callee-saved register, or any other.
std::optional<Register> BaseFor(const SymbolicFrame& frame, Value address) {
  const auto reaches = [&](Register reg) { return frame[reg].base == address.base; };
  if (frame.has_frame_pointer() && reaches(kFramePointer)) return kFramePointer;
  if (IsBelowRedZone(frame, address)) return std::nullopt;
  if (reaches(kStackPointer)) return kStackPointer;
  for (const Register reg : internal::Abi::kCalleeSaved) {
    if (reaches(reg)) return reg;
  }
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    if (reaches(static_cast<Register>(i))) return static_cast<Register>(i);
  }
  return std::nullopt;
}

std::optional<Cfa> LocateCfaInSlot(const SymbolicFrame& frame, Value cfa) {
  for (const auto& [address, value] : frame.slots()) {
    // A register that reaches a slot with the CFA's own base would reach the CFA without a load.
    if (value.base != cfa.base || address.base == cfa.base || !IsOnStack(frame, address)) continue;
    if (const std::optional<Register> base = BaseFor(frame, address)) {
      return Cfa::LoadedFrom(*base, address.offset - frame[*base].offset,
                             cfa.offset - value.offset);
    }
  }
  return std::nullopt;
}

}  // namespace

// The frame pointer and the stack pointer come first. A slot comes before any other register,
// because it survives calls and the register is usually about to be reused.
std::optional<Cfa> LocateCfa(const SymbolicFrame& frame, Value cfa) {
  if (!cfa.is_known()) return std::nullopt;
  const std::optional<Register> base = BaseFor(frame, cfa);
  const bool is_lasting =
      base == kStackPointer || (base == kFramePointer && frame.has_frame_pointer());
  if (!is_lasting) {
    if (const std::optional<Cfa> loaded = LocateCfaInSlot(frame, cfa)) return loaded;
  }
  if (!base) return std::nullopt;
  const int32_t offset = cfa.offset - frame[*base].offset;
  if (base == kStackPointer && offset < 0) return std::nullopt;
  return Cfa::At(*base, offset);
}

// The oldest slot comes first, then the register in which the value arrived, then any other.
Location Locate(const SymbolicFrame& frame, Value wanted, Value cfa) {
  const bool is_return_address = wanted == Value::ReturnAddress();
  for (const auto& [address, value] : frame.slots()) {
    if (value != wanted || !IsOnStack(frame, address) || IsBelowRedZone(frame, address)) continue;
    // A rule is invalid if it gives the return address as at or above the CFA.
    if (address.base == cfa.base && (address.offset < cfa.offset || !is_return_address))
      return Location::AtCfa(address.offset - cfa.offset);
    if (const std::optional<Register> base = BaseFor(frame, address))
      return Location::At(*base, address.offset - frame[*base].offset);
  }
  const std::optional<Register> home =
      is_return_address ? cpu::kLinkRegister : wanted.SavedRegister();
  if (home && frame[*home] == wanted)
    return is_return_address ? Location::In(*home) : Location::Unchanged();
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    if (const auto reg = static_cast<Register>(i); frame[reg] == wanted) return Location::In(reg);
  }
  return Location::Undefined();
}

std::optional<UnwindRule> RuleFor(const SymbolicFrame& frame, Value cfa) {
  const std::optional<Cfa> located = LocateCfa(frame, cfa);
  if (!located) return std::nullopt;
  UnwindRule rule{.cfa = *located, .return_address = Locate(frame, Value::ReturnAddress(), cfa)};
  if (rule.return_address.kind == Location::Kind::kUndefined) return std::nullopt;
  for (const Register reg : internal::Abi::kCalleeSaved)
    rule.registers[Raw(reg)] = Locate(frame, Value::Incoming(reg), cfa);
  return rule;
}

}  // namespace vmp::machine
