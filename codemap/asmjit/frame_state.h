// What is known about a frame between two instructions. Part of RuleAssembler's implementation.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "codemap/unwind_rule.h"

namespace vmp::asmjit_support {

// The contents of a register or a slot, as `base + offset`.
struct Symbolic {
  // Bases from kCallersRegister on are the caller's value of each register. Those from kFirstAnchor
  // on are stack addresses at an unknown distance from the CFA.
  enum Base : uint32_t {
    kUnknown,
    kCfa,
    kReturnAddress,
    kCallersRegister,
    kFirstAnchor = kCallersRegister + cpu::kRegisterCount,
  };

  static Symbolic Callers(Register reg) { return {Base{kCallersRegister + Raw(reg)}}; }

  bool is_stack_address() const { return base == kCfa || base >= kFirstAnchor; }
  // Arithmetic on anything but a stack address gives an unknown value.
  Symbolic Plus(int64_t bytes) const;
  bool operator==(const Symbolic&) const = default;

  Base base = kUnknown;
  int32_t offset = 0;
};

class FrameState {
 public:
  explicit FrameState(const UnwindRule& rule);

  Symbolic Get(Register reg) const { return registers_[Raw(reg)]; }
  void Set(Register reg, Symbolic value);
  Symbolic Load(Symbolic address) const;
  // Only an address with the same base is taken to overwrite a slot.
  void Store(Symbolic address, uint32_t size, Symbolic value);
  // What the callee leaves behind.
  void ReturnFromCall(int32_t popped_bytes);

  // From here on, the return address may be signed. Stripping one that is not does no harm.
  void NoteSigning() { may_be_signed_ = true; }
  // Says that the frame pointer is an ordinary register, even while it points at its saved value.
  void OmitFramePointer() { omits_frame_pointer_ = true; }

  // None if the CFA or the return address was lost.
  std::optional<UnwindRule> Rule() const;

  // Keeps what is true in both states.
  void Meet(const FrameState& other);
  // Keeps only the stack pointer and what the rule uses, so that a loop may change the rest.
  void DropSpareCopies();
  // Names something that `earlier` relies on and that is no longer so.
  std::optional<std::string> FindChangeSince(const FrameState& earlier) const;

 private:
  struct Slot {
    Symbolic address;
    Symbolic value;

    bool operator==(const Slot&) const = default;
  };

  void Place(Symbolic value, Location location);
  Symbolic AddressIn(Register reg);
  Symbolic NewAnchor();
  void DropSlotsBelowStackPointer(int32_t from_offset);

  std::array<Register, cpu::kRegisterCount + 2> RegistersByPreference() const;
  std::optional<Location> SlotThroughRegister(Symbolic address) const;
  std::optional<Cfa> FindCfa() const;
  std::optional<Location> Find(Symbolic value) const;

  std::array<Symbolic, cpu::kRegisterCount> registers_;  // The stack pointer is never unknown.
  std::vector<Slot> slots_;                              // Oldest first.
  uint32_t anchor_count_ = 0;
  bool outermost_ = false;
  bool omits_frame_pointer_ = false;
  bool may_be_signed_ = false;
  InterpreterSlots interpreter_;
};

}  // namespace vmp::asmjit_support
