#include "codemap/infer/symbolic_frame.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "codemap/layouts.h"

namespace vmp::infer {
namespace {

using Op = Instruction::Op;
using Kind = Location::Kind;

bool IsCallersRegister(Value value) {
  const uint32_t reg = Raw(value.base) - Raw(Value::Base::kFirstIncoming);
  return reg < cpu::kRegisterCount && value.offset == 0 &&
         IsCalleeSaved(static_cast<Register>(reg));
}

}  // namespace

Value SymbolicFrame::CfaOf(const UnwindRule& rule) {
  const Location slot = rule.return_address;
  const Value after_return = Value::Entry(cpu::kBytesPushedByCall);
  if (slot.kind == Kind::kAtCfa) return after_return.Plus(-int64_t{slot.offset} - kWordSize);
  const bool is_at_entry = slot == layouts::AtEntry().return_address &&
                           rule.cfa == Cfa::At(cpu::kStackPointer, rule.cfa.offset);
  return is_at_entry ? Value::Entry(0).Plus(rule.cfa.offset) : after_return;
}

SymbolicFrame::SymbolicFrame(const UnwindRule& rule, bool follows_everything)
    : follows_everything_(follows_everything) {
  const Value cfa = CfaOf(rule);
  if (rule.cfa.kind == Cfa::Kind::kRegister) {
    registers_[Raw(rule.cfa.base)] = cfa.Plus(-int64_t{rule.cfa.offset});
  } else {
    slots_.push_back(
        {AddressIn(rule.cfa.base).Plus(rule.cfa.offset), cfa.Plus(-int64_t{rule.cfa.addend})});
  }
  AddressIn(cpu::kStackPointer);
  Place(Value::ReturnAddress(), rule.return_address, cfa);
  for (const Register reg : cpu::kCalleeSaved) Place(Value::Incoming(reg), rule[reg], cfa);
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    const auto reg = static_cast<Register>(i);
    const bool is_followed =
        IsCalleeSaved(reg) ? rule[reg].kind == Kind::kUnchanged : follows_everything;
    if (is_followed && !registers_[i].is_known()) registers_[i] = Value::Incoming(reg);
  }
  has_frame_pointer_ = rule.cfa.base == cpu::kFramePointer;
}

Value SymbolicFrame::AddressIn(Register reg) {
  Value& value = registers_[Raw(reg)];
  if (!value.is_stack_address()) value = Value::AnchorAtEntry(reg);
  return value;
}

void SymbolicFrame::Place(Value value, Location location, Value cfa) {
  if (location.kind == Kind::kAtCfa) Store(cfa.Plus(location.offset), kWordSize, value);
  if (location.kind == Kind::kAtRegister)
    Store(AddressIn(location.base).Plus(location.offset), kWordSize, value);
  if (location.kind == Kind::kRegisterValue && location.base != cpu::kStackPointer)
    registers_[Raw(location.base)] = value.Plus(-int64_t{location.offset});
}

Value SymbolicFrame::Load(Value address) const {
  for (const Slot& slot : slots_) {
    if (slot.address == address) return slot.value;
  }
  return {};
}

Value SymbolicFrame::Read(const Operand& operand) const {
  if (operand.kind == Operand::Kind::kNone) return {};
  const Value value = (*this)[operand.reg];
  if (operand.kind == Operand::Kind::kRegister || !value.is_known()) return value;
  return Load(value.Plus(operand.offset));
}

bool SymbolicFrame::HasInRegister(Value value) const {
  return std::ranges::count(registers_, value) > 0;
}

bool SymbolicFrame::IsReadyToLeave(const Instruction& exit) const {
  if (!cpu::kLinkRegister) return Load(sp()) == Value::ReturnAddress();
  return (*this)[exit.op == Op::kReturn ? exit.from.reg : *cpu::kLinkRegister] ==
         Value::ReturnAddress();
}

bool SymbolicFrame::operator==(const SymbolicFrame& other) const {
  static_assert(std::has_unique_object_representations_v<Value>);
  return std::memcmp(registers_.data(), other.registers_.data(), sizeof registers_) == 0 &&
         slots_ == other.slots_ && has_frame_pointer_ == other.has_frame_pointer_;
}

bool SymbolicFrame::Execute(const Instruction& in) {
  changed_ = false;
  const auto address_of = [this](const Operand& memory) {
    return (*this)[memory.reg].Plus(memory.offset);
  };
  switch (in.op) {
    case Op::kMove:
      if (in.to.kind == Operand::Kind::kMemory || in.from.kind == Operand::Kind::kMemory) {
        Transfer(in, address_of(in.loads() ? in.from : in.to));
      } else {
        Write(in.to, Read(in.from), in.offset);
      }
      break;
    case Op::kAdd:
      Write(in.to, address_of(in.from), in.offset);
      break;
    case Op::kPush:
      Transfer(in, sp().Plus(-in.stack_bytes));
      Set(cpu::kStackPointer, sp().Plus(-in.stack_bytes), in.offset);
      break;
    case Op::kLeave:
      Set(cpu::kStackPointer, (*this)[cpu::kFramePointer], in.offset);
      Transfer({.offset = in.offset,
                .op = Op::kPop,
                .to = {Operand::Kind::kRegister, cpu::kFramePointer}},
               sp());
      break;
    case Op::kPop:
      Transfer(in, sp());
      break;
    default:
      if (in.to.kind == Operand::Kind::kMemory) DropSlots(address_of(in.to), in.stored_bytes);
  }
  for (uint32_t left = in.clobbered; left != 0; left &= left - 1)
    Set(static_cast<Register>(std::countr_zero(left)), {}, in.offset);
  return changed_;
}

// Loads or stores one word or a pair.
void SymbolicFrame::Transfer(const Instruction& in, Value address) {
  if (!in.loads()) {
    Store(address, in.stored_bytes != 0 ? in.stored_bytes : kWordSize, Read(in.from));
    if (in.second) Store(address.Plus(kWordSize), kWordSize, (*this)[*in.second]);
    return;
  }
  const Value first = Load(address);
  const Value second = in.second ? Load(address.Plus(kWordSize)) : Value();
  if (in.op == Op::kPop) Set(cpu::kStackPointer, sp().Plus(in.stack_bytes), in.offset);
  Write(in.to, first, in.offset);
  if (in.second) Set(*in.second, second, in.offset);
}

void SymbolicFrame::Write(const Operand& operand, Value value, uint32_t instruction_offset) {
  if (operand.kind == Operand::Kind::kRegister) Set(operand.reg, value, instruction_offset);
  if (operand.kind == Operand::Kind::kMemory)
    Store((*this)[operand.reg].Plus(operand.offset), kWordSize, value);
}

void SymbolicFrame::Set(Register reg, Value value, uint32_t instruction_offset) {
  if (reg == cpu::kStackPointer) {
    if (!value.is_known() || value.base == Value::Base::kReturnAddress)
      value = Value::AnchorAtInstruction(instruction_offset);
    // What was popped is no longer the frame's.
    if (value.base == sp().base && value.offset > sp().offset)
      DropSlots(sp(), value.offset - sp().offset);
  } else if (reg == cpu::kFramePointer) {
    // It points at the caller's, or at an outer one of this function's own.
    const Value saved = Load(value);
    has_frame_pointer_ =
        value.is_stack_address() &&
        (saved == Value::Incoming(reg) || (has_frame_pointer_ && saved == (*this)[reg]));
  } else if (!follows_everything_ && value.is_stack_address() && value.offset < 0) {
    value = {};  // The address of a local.
  }
  changed_ |= std::exchange(registers_[Raw(reg)], value) != value;
}

bool SymbolicFrame::IsWorthASlot(Value value) const {
  if (value == Value::ReturnAddress() || IsCallersRegister(value)) return true;
  const bool is_frame_pointer = has_frame_pointer_ && value == (*this)[cpu::kFramePointer];
  return (follows_everything_ || is_frame_pointer) && value.is_known() &&
         slots_.size() < kMostSlots - cpu::kCalleeSaved.size();
}

void SymbolicFrame::Store(Value address, int32_t size, Value value) {
  if (!address.is_known()) return;
  DropSlots(address, size);
  if (!IsWorthASlot(value) || slots_.size() == kMostSlots) return;
  slots_.push_back({address, value});
  changed_ = true;
}

void SymbolicFrame::DropSlots(Value from, int64_t size) {
  const auto overlaps = [&](const Slot& slot) {
    return slot.address.base == from.base && slot.address.offset + kWordSize > from.offset &&
           slot.address.offset < from.offset + size;
  };
  const auto kept_end = std::ranges::remove_if(slots_, overlaps).begin();
  changed_ |= kept_end != slots_.end();
  slots_.erase(kept_end, slots_.end());
}

bool SymbolicFrame::ReturnFromCall(const Instruction& call, int32_t popped_bytes) {
  changed_ = false;
  DropSlots({sp().base, sp().offset - (1 << 29)}, 1 << 29);
  const Value after = sp().Plus(popped_bytes);
  const Value record = (*this)[cpu::kFramePointer];
  // No callee pops its caller's frame, so the count must be wrong.
  const bool pops_frame =
      has_frame_pointer_ && after.base == record.base && after.offset > record.offset;
  Set(cpu::kStackPointer, pops_frame ? Value() : after, call.offset);
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    if (const auto reg = static_cast<Register>(i); reg != cpu::kStackPointer && !IsCalleeSaved(reg))
      changed_ |= std::exchange(registers_[i], {}).is_known();
  }
  return changed_;
}

// If the two stack pointers differ, what is equally far from both is still known.
bool SymbolicFrame::Meet(const SymbolicFrame& other, uint32_t block_offset) {
  const Value own_sp = sp();
  const Value anchor = Value::AnchorAtJoin(block_offset);
  const auto moved = [&](Value value, Value to_sp) {
    return value.base == own_sp.base ? to_sp.Plus(value.offset - own_sp.offset) : Value();
  };
  const bool heights_differ = own_sp != other.sp();
  bool changed = has_frame_pointer_ && !other.has_frame_pointer_;
  has_frame_pointer_ &= other.has_frame_pointer_;
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    Value& value = registers_[i];
    // What has this block's anchor on a path back to it is from the turn before.
    const bool is_stale = heights_differ && value.base == anchor.base;
    if (!value.is_known() || (value == other.registers_[i] && !is_stale)) continue;
    const Value met = heights_differ && moved(value, other.sp()) == other.registers_[i]
                          ? moved(value, anchor)
                          : Value();
    changed |= std::exchange(value, met) != met;
  }
  for (auto slot = slots_.begin(); slot != slots_.end();) {
    const bool is_stale = heights_differ && slot->address.base == anchor.base;
    if (!is_stale && other.Load(slot->address) == slot->value) {
      ++slot;
    } else if (heights_differ && other.Load(moved(slot->address, other.sp())) == slot->value) {
      changed |= own_sp != anchor;
      slot->address = moved(slot->address, anchor);
      ++slot;
    } else {
      slot = slots_.erase(slot);
      changed = true;
    }
  }
  return changed;
}

void SymbolicFrame::ForgetStackPointer(uint32_t block_offset) {
  registers_[Raw(cpu::kStackPointer)] = Value::AnchorAtJoin(block_offset);
}

void SymbolicFrame::KeepOnlyLinks(Register callers_sp, uint32_t block_offset) {
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    Value& value = registers_[i];
    if (i != Raw(callers_sp) && value != Value::ReturnAddress() && !IsCallersRegister(value))
      value = {};
  }
  ForgetStackPointer(block_offset);
  slots_.clear();
  has_frame_pointer_ = false;
}

}  // namespace vmp::infer
