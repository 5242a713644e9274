// Symbolic execution of a stack frame, for both inference and RuleAssembler.
#pragma once

#include <algorithm>
#include <array>
#include <boost/container/small_vector.hpp>
#include <span>

#include "codemap/machine/instruction.h"
#include "codemap/machine/value.h"
#include "codemap/unwind_rule.h"

namespace vmp::machine {

// Which values a frame keeps track of. The return address and the callee-saved registers are always
// among them.
enum class Tracking : uint8_t {
  // Little else. Inference copies and compares frames at every block, so it uses this where it can.
  kMinimal,
  // Also stack addresses, and what the scratch registers held at the entry. Inference needs these
  // in code that sets the stack pointer from a scratch register or from memory.
  kEverything,
  // Also stack addresses, in any number of slots. The other two limit the slots, to keep inference
  // linear in time, and would make RuleAssembler reject a function for spilling too many addresses.
  kStackAddresses,
};

// What a frame's registers and stack slots hold between two instructions, on every path there.
//
// It makes two assumptions: a store can hit only slots whose address has the same base as its own,
// and a callee keeps to the calling convention.
//
// Invariant: the stack pointer is always known. Each method that may lose it takes a `new_anchor`,
// which then becomes its value.
class SymbolicFrame {  // NOLINT(bugprone-exception-escape): its slots never outgrow their room.
 public:
  struct Slot {
    Value address;
    Value value;

    bool operator==(const Slot&) const = default;
  };

  // The frame that `rule` describes, with its CFA at `cfa`. Expressions in the rule are ignored.
  SymbolicFrame(const UnwindRule& rule, Value cfa, Tracking tracking);

  Value operator[](Register reg) const { return registers_[Raw(reg)]; }
  Value sp() const { return (*this)[cpu::kStackPointer]; }
  Value Load(Value address) const;
  Value Read(const Operand& operand) const;
  std::span<const Slot> slots() const { return {slots_.data(), slots_.size()}; }  // Oldest first.
  // Whether the frame pointer points at its own saved value, rather than being an ordinary
  // register.
  bool has_frame_pointer() const { return has_frame_pointer_; }
  bool operator==(const SymbolicFrame& other) const;

  // Applies an instruction. A call has no effect until ReturnFromCall. Returns whether any register
  // or slot has changed.
  bool Execute(const Instruction& in, Value new_anchor);
  // Applies what a callee does: it pops its arguments, and overwrites the scratch registers and all
  // below the stack pointer. Returns whether any register or slot has changed.
  bool ReturnFromCall(int32_t popped_bytes, Value new_anchor);
  // Joins two paths, by keeping only what is true in both frames. Returns whether anything was
  // lost.
  bool Meet(const SymbolicFrame& other, Value new_anchor);

  void ForgetStackPointer(Value new_anchor) { registers_[Raw(cpu::kStackPointer)] = new_anchor; }
  // `reg` must not be the stack pointer.
  void ForgetRegister(Register reg) { Set(reg, {}); }
  // Returns whether any slot matched.
  bool ForgetSlotsIf(const auto& matches) {
    const auto kept_end = std::remove_if(slots_.begin(), slots_.end(), matches);
    if (kept_end == slots_.end()) return false;
    slots_.erase(kept_end, slots_.end());
    return true;
  }
  // Treats the frame pointer as an ordinary register, until it is next set.
  void OmitFramePointer() { has_frame_pointer_ = false; }

 private:
  static constexpr size_t kSlotLimit = 2 * internal::Abi::kCalleeSaved.size() + 4;

  void PlaceCfa(Value cfa, const Cfa& location);
  void Place(Value value, Location location, Value cfa);
  Value StackAddressIn(Register reg);

  Value AddressOf(const Operand& operand) const;
  void ExecuteMove(const Instruction& in);
  void ExecuteLoad(const Instruction& in, Value address);
  void ExecuteStore(const Instruction& in, Value address);
  void Write(const Operand& operand, Value value);
  void Set(Register reg, Value value);
  void Store(Value address, int32_t size, Value value);
  void DropSlots(Value from, int64_t size);
  void PopSlots(Value new_sp);
  bool IsOnlyInRedZone(Value value) const;
  void NoteReload(Value value);
  bool IsWorthARegister(Register reg, Value value) const;
  bool IsWorthASlot(Value address, Value value) const;

  std::array<Value, cpu::kRegisterCount> registers_;
  boost::container::small_vector<Slot, kSlotLimit> slots_;
  RegisterMask only_in_red_zone_ = 0;  // The saved registers whose last copy has been popped.
  Tracking tracking_;
  bool has_frame_pointer_ = false;
  bool changed_ = false;  // Collects the result of the current Execute or ReturnFromCall.
};

}  // namespace vmp::machine
