// Everything here is async-signal-safe.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "codemap/address.h"
#include "codemap/cpu.h"

namespace vmp {

// A frame's program counter, and those of its general registers that are known.
class Registers {
 public:
  Address pc() const { return pc_; }
  // If Get does not know the stack pointer, this is only a lower bound for it.
  Address sp() const { return Address(values_[Raw(cpu::kStackPointer)]); }
  std::optional<Address> Get(Register reg) const {
    if ((known_ & Bit(reg)) == 0) return std::nullopt;
    return Address(values_[Raw(reg)]);
  }

  void set_pc(Address pc) { pc_ = pc; }
  // With no value, the register becomes unknown.
  void Set(Register reg, std::optional<Address> value) {
    values_[Raw(reg)] = value.value_or(Address()).value();
    known_ = value ? known_ | Bit(reg) : known_ & ~Bit(reg);
  }
  // Makes the stack pointer unknown to Get, but keeps its value as the lower bound that sp() gives.
  void KeepStackPointerAsLowerBound() { known_ &= ~Bit(cpu::kStackPointer); }
  // An earlier name for the same.
  void DoubtStackPointer() { KeepStackPointerAsLowerBound(); }
  void ForgetAll() { known_ = 0; }
  // Forgets the registers that a call does not preserve.
  void ForgetScratch() { known_ &= internal::kCalleeSavedMask | Bit(cpu::kStackPointer); }

 private:
  static constexpr uint64_t Bit(Register reg) { return uint64_t{1} << Raw(reg); }

  Address pc_;
  std::array<uintptr_t, cpu::kRegisterCount> values_{};
  uint64_t known_ = 0;
};

// The state of a thread that was stopped between two instructions.
struct Context {
  Registers registers;
  // The thread's alternate signal stack, if it has one. On Windows, the stack of the fiber that it
  // is running, if nobody has declared that.
  AddressRange signal_stack;
  void* ucontext = nullptr;  // What ContextFromSignal made it from, if anything.
};

// `ucontext` is the third argument of an SA_SIGINFO handler. On Windows it points to a CONTEXT,
// such as an exception's or a suspended thread's, with at least the control and integer registers.
Context ContextFromSignal(const void* ucontext);

}  // namespace vmp
