// What a frame's registers and stack slots hold between two instructions, on every path there.
#pragma once

#include <array>
#include <boost/container/static_vector.hpp>

#include "codemap/infer/instruction.h"
#include "codemap/unwind_rule.h"

namespace vmp::infer {

// `base + offset`
struct Value {
  enum class Base : uint32_t {
    kUnknown,
    kEntry,  // The stack pointer at the entry of the function.
    kReturnAddress,
    kFirstIncoming,  // What each register held at the entry.
    // A stack address at an unknown distance from the others, named after where it arose.
    kFirstAnchor = kFirstIncoming + cpu::kRegisterCount,
  };

  static Value Entry(int32_t offset) { return {Base::kEntry, offset}; }
  static Value ReturnAddress() { return {Base::kReturnAddress}; }
  static Value Incoming(Register reg) { return {Base{Raw(Base::kFirstIncoming) + Raw(reg)}}; }
  static Value AnchorAtInstruction(uint32_t offset) {
    return {Base{Raw(Base::kFirstAnchor) + uint32_t{cpu::kRegisterCount} + 2 * offset}};
  }
  static Value AnchorAtJoin(uint32_t offset) {
    return {Base{Raw(AnchorAtInstruction(offset).base) + 1}};
  }
  static Value AnchorAtEntry(Register reg) { return {Base{Raw(Base::kFirstAnchor) + Raw(reg)}}; }

  bool is_known() const { return base != Base::kUnknown; }
  bool is_anchored() const { return base >= Base::kFirstAnchor; }
  bool is_stack_address() const { return base == Base::kEntry || is_anchored(); }
  Value Plus(int64_t bytes) const {
    constexpr int64_t kFarthest = 1 << 28;  // Keeps every difference within 32 bits.
    const int64_t sum = offset + bytes;
    if (!is_known() || sum > kFarthest || sum < -kFarthest ||
        (base == Base::kReturnAddress && bytes != 0))
      return {};
    return {base, static_cast<int32_t>(sum)};
  }
  bool operator==(const Value&) const = default;

  Base base = Base::kUnknown;
  int32_t offset = 0;
};

// Invariant: the stack pointer is always known. A store is taken to hit only slots whose address
// has the same base, and a callee to keep to the calling convention.
class SymbolicFrame {
 public:
  struct Slot {
    Value address;
    Value value;

    bool operator==(const Slot&) const = default;
  };

  // `rule` may not use expressions. Following scratch registers, and addresses that are stored,
  // costs time. It is needed only in code that sets the stack pointer from one.
  SymbolicFrame(const UnwindRule& rule, bool follows_everything);
  // Where `rule` puts the CFA, in a frame that was made from it.
  static Value CfaOf(const UnwindRule& rule);

  Value operator[](Register reg) const { return registers_[Raw(reg)]; }
  Value sp() const { return (*this)[cpu::kStackPointer]; }
  Value Load(Value address) const;
  Value Read(const Operand& operand) const;
  std::span<const Slot> slots() const { return {slots_.data(), slots_.size()}; }  // Oldest first.
  bool has_frame_pointer() const { return has_frame_pointer_; }
  bool HasInRegister(Value value) const;
  // Whether the return address is where a call leaves it, or where `exit` is to take it from.
  bool IsReadyToLeave(const Instruction& exit) const;
  bool operator==(const SymbolicFrame& other) const;

  // The first leaves a call to the second. Both return whether anything known has changed.
  bool Execute(const Instruction& instruction);
  bool ReturnFromCall(const Instruction& call, int32_t popped_bytes);
  // Keeps what is true in both. Returns whether that is less.
  bool Meet(const SymbolicFrame& other, uint32_t block_offset);
  void ForgetStackPointer(uint32_t block_offset);
  // Keeps only what the registers hold for the caller, with its stack pointer in `callers_sp`.
  void KeepOnlyLinks(Register callers_sp, uint32_t block_offset);

 private:
  void Place(Value value, Location location, Value cfa);
  Value AddressIn(Register reg);
  void Set(Register reg, Value value, uint32_t instruction_offset);
  void Write(const Operand& operand, Value value, uint32_t instruction_offset);
  void Transfer(const Instruction& in, Value address);
  void Store(Value address, int32_t size, Value value);
  void DropSlots(Value from, int64_t size);

  static constexpr size_t kMostSlots = 2 * cpu::kCalleeSaved.size() + 4;
  bool IsWorthASlot(Value value) const;

  std::array<Value, cpu::kRegisterCount> registers_;
  boost::container::static_vector<Slot, kMostSlots> slots_;
  bool follows_everything_;
  bool has_frame_pointer_ = false;
  bool changed_ = false;
};

}  // namespace vmp::infer
