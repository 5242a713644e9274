#include "codemap/machine/symbolic_frame.h"

#include <bit>
#include <cstring>
#include <utility>

namespace vmp::machine {
namespace {

using cpu::kFramePointer;
using cpu::kStackPointer;
using internal::IsCalleeSaved;
using Kind = Location::Kind;
using Op = Instruction::Op;

// The rule that RuleAssembler is told to assume has not been validated yet.
bool Exists(Register reg) { return Raw(reg) < cpu::kRegisterCount; }

}  // namespace

SymbolicFrame::SymbolicFrame(const UnwindRule& rule, Value cfa, Tracking tracking)
    : tracking_(tracking) {
  PlaceCfa(cfa, rule.cfa);
  StackAddressIn(kStackPointer);
  Place(Value::ReturnAddress(), rule.return_address, cfa);
  for (const Register reg : internal::Abi::kCalleeSaved)
    Place(Value::Incoming(reg), rule[reg], cfa);
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    const auto reg = static_cast<Register>(i);
    const bool holds_incoming_value =
        IsCalleeSaved(reg) ? rule[reg].kind == Kind::kUnchanged : tracking == Tracking::kEverything;
    if (holds_incoming_value && !registers_[i].is_known()) registers_[i] = Value::Incoming(reg);
  }
  has_frame_pointer_ = rule.cfa.base == kFramePointer;
}

void SymbolicFrame::PlaceCfa(Value cfa, const Cfa& location) {
  if (!Exists(location.base)) return;
  if (location.kind == Cfa::Kind::kRegister) {
    registers_[Raw(location.base)] = cfa.Plus(-int64_t{location.offset});
  } else if (location.kind == Cfa::Kind::kLoaded) {
    const Value address = StackAddressIn(location.base).Plus(location.offset);
    if (address.is_known()) slots_.push_back({address, cfa.Plus(-int64_t{location.addend})});
  }
}

void SymbolicFrame::Place(Value value, Location location, Value cfa) {
  if (!Exists(location.base)) return;
  if (location.kind == Kind::kAtCfa) {
    Store(cfa.Plus(location.offset), kWordSize, value);
  } else if (location.kind == Kind::kAtRegister) {
    Store(StackAddressIn(location.base).Plus(location.offset), kWordSize, value);
  } else if (location.kind == Kind::kRegisterValue && location.base != kStackPointer) {
    registers_[Raw(location.base)] = value.Plus(-int64_t{location.offset});
  }
}

// A register through which a rule reads memory must hold a stack address, even if it is not known
// which.
Value SymbolicFrame::StackAddressIn(Register reg) {
  Value& value = registers_[Raw(reg)];
  if (!value.is_stack_address()) value = Value::InitialAnchor(reg);
  return value;
}

Value SymbolicFrame::Load(Value address) const {
  for (const Slot& slot : slots_) {
    if (slot.address == address) return slot.value;
  }
  return {};
}

Value SymbolicFrame::AddressOf(const Operand& operand) const {
  return operand.is_memory() ? (*this)[operand.reg].Plus(operand.offset) : Value();
}

Value SymbolicFrame::Read(const Operand& operand) const {
  if (operand.is_register()) return (*this)[operand.reg];
  return operand.is_memory() ? Load(AddressOf(operand)) : Value();
}

bool SymbolicFrame::operator==(const SymbolicFrame& other) const {
  static_assert(std::has_unique_object_representations_v<Value>);
  return std::memcmp(registers_.data(), other.registers_.data(), sizeof registers_) == 0 &&
         slots_ == other.slots_ && has_frame_pointer_ == other.has_frame_pointer_;
}

bool SymbolicFrame::Execute(const Instruction& in, Value new_anchor) {
  changed_ = false;
  switch (in.op) {
    case Op::kMove:
      ExecuteMove(in);
      break;
    case Op::kExchange: {
      // Memory is written first, because the register may also be the base of its address.
      const auto [first, second] =
          in.from.is_memory() ? std::pair(in.from, in.to) : std::pair(in.to, in.from);
      const Value old_first = Read(first);
      Write(first, Read(second));
      Write(second, old_first);
      break;
    }
    case Op::kLoadAddress:
      Write(in.to, AddressOf(in.from));
      break;
    case Op::kAddToMemory:
      Write(in.to, Read(in.to).Plus(in.addend));
      break;
    case Op::kPush:
      ExecuteStore(in, sp().Plus(-in.stack_bytes));
      Set(kStackPointer, sp().Plus(-in.stack_bytes));
      break;
    case Op::kPop:
      ExecuteLoad(in, sp());
      break;
    case Op::kLeave:
      Set(kStackPointer, (*this)[kFramePointer]);
      ExecuteLoad({.op = Op::kPop, .to = Operand::InRegister(kFramePointer)}, sp());
      break;
    default:
      if (in.to.is_memory()) DropSlots(AddressOf(in.to), in.stored_bytes);
  }
  for (RegisterMask left = in.clobbered; left != 0; left &= left - 1)
    Set(static_cast<Register>(std::countr_zero(left)), {});
  if (!sp().is_known()) ForgetStackPointer(new_anchor);
  return changed_;
}

void SymbolicFrame::ExecuteMove(const Instruction& in) {
  // Frameless code that has grown its stack, and reads an array which begins with its return
  // address, is moving that down with its arguments. Some turn of its loop overwrites the old slot.
  if (tracking_ != Tracking::kStackAddresses && in.from.kind == Operand::Kind::kIndexedMemory &&
      sp().is_anchored() && !has_frame_pointer_) {
    const Value array = (*this)[in.from.reg].Plus(in.from.offset);
    if (Load(array) == Value::ReturnAddress()) DropSlots(array, kWordSize);
  }
  if (in.loads()) {
    ExecuteLoad(in, AddressOf(in.from));
  } else if (in.to.is_memory()) {
    ExecuteStore(in, AddressOf(in.to));
  } else {
    Write(in.to, Read(in.from));
  }
  if (in.addend != 0) Set(in.memory().reg, (*this)[in.memory().reg].Plus(in.addend));
}

void SymbolicFrame::ExecuteLoad(const Instruction& in, Value address) {
  const Value first = Load(address);
  const Value second = in.second ? Load(address.Plus(kWordSize)) : Value();
  // A pop into memory computes its address with the new stack pointer.
  if (in.op == Op::kPop) Set(kStackPointer, sp().Plus(in.stack_bytes));
  Write(in.to, first);
  if (in.second) Set(*in.second, second);
}

void SymbolicFrame::ExecuteStore(const Instruction& in, Value address) {
  Store(address, in.stored_bytes != 0 ? in.stored_bytes : kWordSize, Read(in.from));
  if (in.second) Store(address.Plus(kWordSize), kWordSize, (*this)[*in.second]);
}

void SymbolicFrame::Write(const Operand& operand, Value value) {
  if (operand.is_register()) Set(operand.reg, value);
  if (operand.is_memory()) Store(AddressOf(operand), kWordSize, value);
}

void SymbolicFrame::Set(Register reg, Value value) {
  if (!IsWorthARegister(reg, value)) value = {};
  if (reg == kStackPointer) {
    if (value.base == sp().base && value.offset > sp().offset) PopSlots(value);
  } else if (reg == kFramePointer) {
    // A frame pointer points at the caller's, or at an earlier one of the same function.
    const Value saved = Load(value);
    has_frame_pointer_ =
        value.is_stack_address() &&
        (saved == Value::Incoming(reg) || (has_frame_pointer_ && saved == (*this)[reg]));
  }
  changed_ |= std::exchange(registers_[Raw(reg)], value) != value;
  if (only_in_red_zone_ != 0) NoteReload(value);
}

// Slots that have been popped no longer belong to the frame. But the red zone preserves them, and
// an epilogue may reload a register from there, so the last copy of a saved register is kept.
void SymbolicFrame::PopSlots(Value new_sp) {
  const auto is_popped = [old_sp = sp(), new_sp](const Slot& slot) {
    return slot.address.base == old_sp.base && slot.address.offset + kWordSize > old_sp.offset &&
           slot.address.offset < new_sp.offset;
  };
  for (const Slot& slot : slots_) {
    const std::optional<Register> saved =
        is_popped(slot) ? slot.value.SavedRegister() : std::nullopt;
    if (!saved || slot.address.offset < new_sp.offset - internal::Abi::kRedZoneSize) continue;
    const auto is_other_copy = [&](const Slot& other) {
      return other.value == slot.value && !is_popped(other);
    };
    if (std::ranges::count(registers_, slot.value) == 0 &&
        std::ranges::none_of(slots_, is_other_copy))
      only_in_red_zone_ |= MaskOf(*saved);
  }
  changed_ |= ForgetSlotsIf(
      [&](const Slot& slot) { return is_popped(slot) && !IsOnlyInRedZone(slot.value); });
}

bool SymbolicFrame::IsOnlyInRedZone(Value value) const {
  const std::optional<Register> saved = value.SavedRegister();
  return saved && (only_in_red_zone_ & MaskOf(*saved)) != 0;
}

void SymbolicFrame::NoteReload(Value value) {
  const std::optional<Register> saved = value.SavedRegister();
  if (!saved || !IsOnlyInRedZone(value)) return;
  only_in_red_zone_ &= ~MaskOf(*saved);
  changed_ |= ForgetSlotsIf([value](const Slot& slot) { return slot.value == value; });
}

void SymbolicFrame::Store(Value address, int32_t size, Value value) {
  if (!address.is_known()) return;
  DropSlots(address, size);
  if (!IsWorthASlot(address, value)) return;
  slots_.push_back({address, value});
  changed_ = true;
}

void SymbolicFrame::DropSlots(Value from, int64_t size) {
  changed_ |= ForgetSlotsIf([&](const Slot& slot) {
    return slot.address.base == from.base && slot.address.offset + kWordSize > from.offset &&
           slot.address.offset < from.offset + size;
  });
}

bool SymbolicFrame::IsWorthARegister(Register reg, Value value) const {
  if (tracking_ == Tracking::kStackAddresses)
    return value.is_stack_address() || (reg != kStackPointer && value.is_needed_by_caller());
  if (reg == kStackPointer) return value != Value::ReturnAddress();
  const bool is_address_of_local = value.is_stack_address() && value.offset < 0;
  return tracking_ == Tracking::kEverything || reg == kFramePointer || !is_address_of_local;
}

bool SymbolicFrame::IsWorthASlot(Value address, Value value) const {
  if (!value.is_known()) return false;
  if (tracking_ == Tracking::kStackAddresses) return address.is_stack_address();
  // Code that has realigned its stack may keep its only way back in such a slot.
  const bool is_link_to_origin =
      tracking_ == Tracking::kEverything && address.is_anchored() && value.is_from_origin();
  if (value.is_needed_by_caller() || is_link_to_origin) return slots_.size() < kSlotLimit;
  // Other values must leave room for all the callee-saved registers.
  const bool is_frame_pointer = has_frame_pointer_ && value == (*this)[kFramePointer];
  return (tracking_ == Tracking::kEverything || is_frame_pointer) &&
         slots_.size() < kSlotLimit - internal::Abi::kCalleeSaved.size();
}

bool SymbolicFrame::ReturnFromCall(int32_t popped_bytes, Value new_anchor) {
  changed_ = ForgetSlotsIf([sp = sp()](const Slot& slot) {
    return slot.address.base == sp.base && slot.address.offset < sp.offset;
  });
  const Value sp_after = sp().Plus(popped_bytes);
  const Value fp = (*this)[kFramePointer];
  // No callee pops its caller's frame record, so such a count must be wrong.
  const bool pops_record =
      has_frame_pointer_ && sp_after.base == fp.base && sp_after.offset > fp.offset;
  Set(kStackPointer, pops_record || !sp_after.is_known() ? new_anchor : sp_after);
  // The callee has overwritten the arguments that it popped, for all that is known.
  changed_ |= ForgetSlotsIf([this](const Slot& slot) { return IsOnlyInRedZone(slot.value); });
  only_in_red_zone_ = 0;
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    if (const auto reg = static_cast<Register>(i); reg != kStackPointer && !IsCalleeSaved(reg))
      changed_ |= std::exchange(registers_[i], {}).is_known();
  }
  return changed_;
}

// If the two stack pointers differ, the joined one becomes `new_anchor`. An address that is at the
// same distance from the stack pointer on both paths is still known, at that distance from it.
bool SymbolicFrame::Meet(const SymbolicFrame& other, Value new_anchor) {
  const Value own_sp = sp();
  const bool heights_differ = own_sp != other.sp();
  const auto rebased = [&](Value value, Value onto_sp) {
    return value.base == own_sp.base ? onto_sp.Plus(value.offset - own_sp.offset) : Value();
  };
  // In a loop, the anchor may be in use already, for the stack pointer of the iteration before.
  const auto is_stale = [&](Value value) {
    return heights_differ && value.base == new_anchor.base;
  };

  bool changed = has_frame_pointer_ && !other.has_frame_pointer_;
  has_frame_pointer_ &= other.has_frame_pointer_;
  only_in_red_zone_ &= other.only_in_red_zone_;
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    Value& value = registers_[i];
    if (!value.is_known() || (value == other.registers_[i] && !is_stale(value))) continue;
    const Value met = heights_differ && rebased(value, other.sp()) == other.registers_[i]
                          ? rebased(value, new_anchor)
                          : Value();
    changed |= std::exchange(value, met) != met;
  }
  for (auto slot = slots_.begin(); slot != slots_.end();) {
    if (!is_stale(slot->address) && other.Load(slot->address) == slot->value) {
      ++slot;
    } else if (heights_differ && other.Load(rebased(slot->address, other.sp())) == slot->value) {
      changed |= own_sp != new_anchor;
      slot->address = rebased(slot->address, new_anchor);
      ++slot;
    } else {
      slot = slots_.erase(slot);
      changed = true;
    }
  }
  return changed;
}

}  // namespace vmp::machine
