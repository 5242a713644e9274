// Executes instructions ahead of a sample, to learn where they will find the return address.
//
// Each value is known in up to two ways. Its formula says how to get it from the registers at the
// sample's instruction, and so holds for any sample there. Its number is what it comes to in this
// sample. Formulas make the rule. Numbers tell whether two addresses are one slot, and where an
// indirect jump goes.
//
// Everything here is async-signal-safe.
#pragma once

#include <boost/container/static_vector.hpp>

#include "vm_profiler/trace/code_reader.h"
#include "vm_profiler/walk/rule_finder.h"

namespace vmp::internal {

struct TracedValue {
  enum class Kind : uint8_t {
    kUnknown,
    kRegister,  // base + offset
    kSlot,      // [base + slot_offset] + offset
    kComputed,  // It follows from the sample's registers and stack, by no formula that a rule has.
    // The rest do not come from the sample, and so are no part of a rule.
    kConstant,
    kFromHeap,    // The heap may have changed since the sample, so its number is only a hint.
    kUnread,      // The same, but its number is yet to be read from `source`.
    kTableEntry,  // Some entry of the table of words at `source`.
  };

  bool is_from_sample() const { return kind >= Kind::kRegister && kind <= Kind::kComputed; }
  TracedValue Plus(int64_t bytes) const;

  Kind kind = Kind::kUnknown;
  Register base{};
  int32_t slot_offset = 0;
  int32_t offset = 0;
  std::optional<Address> number;
  Address source;  // Where it was loaded from. Zero if it was not, or has changed since.
};

// The registers and stack slots at one point of one path.
class TracedFrame {  // NOLINT(bugprone-exception-escape): its slots never outgrow their room.
 public:
  // Both must outlast this.
  TracedFrame(FrameProbe& sample, CodeReader& code);

  const TracedValue& operator[](Register reg) const { return registers_[Raw(reg)]; }
  const TracedValue& sp() const { return (*this)[cpu::kStackPointer]; }
  TracedValue Load(const TracedValue& address) const;
  TracedValue Read(const machine::Operand& operand) const;
  // Where an indirect jump or call goes.
  TracedValue TargetOf(const machine::FullInstruction& in) const;
  bool HasStored(Address address) const {
    return std::ranges::count(slots_, address, &Slot::address) > 0;
  }
  // Reads the heap if it has to.
  std::optional<Address> NumberOf(const TracedValue& value) const;

  // For an instruction that does not end a block.
  void Execute(const machine::FullInstruction& in);
  void ReturnFromCall(int32_t popped_bytes);
  void Set(Register reg, TracedValue value);

 private:
  struct Slot {
    Address address;
    TracedValue value;
  };
  static constexpr size_t kMostSlots = 64;

  bool IsOnStack(Address address) const;
  TracedValue AddressOf(const machine::Operand& operand) const;
  TracedValue Compute(const machine::Computation& computation) const;
  void Move(const machine::Instruction& in, const TracedValue& address);
  void Write(const machine::Operand& operand, const TracedValue& value);
  void Store(const TracedValue& address, const TracedValue& value);

  FrameProbe* sample_;
  CodeReader* code_;
  std::array<TracedValue, cpu::kRegisterCount> registers_;
  boost::container::static_vector<Slot, kMostSlots> slots_;  // What the path has stored.
};

}  // namespace vmp::internal
