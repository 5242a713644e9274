#include "codemap/asmjit/frame_state.h"

#include <algorithm>
#include <utility>

namespace vmp::asmjit_support {

using cpu::kFramePointer;
using cpu::kStackPointer;
using Kind = Location::Kind;

Symbolic Symbolic::Plus(int64_t bytes) const {
  if (bytes == 0) return *this;
  int32_t sum = 0;
  if (!is_stack_address() || __builtin_add_overflow(offset, bytes, &sum)) return {};
  return {base, sum};
}

FrameState::FrameState(const UnwindRule& rule)
    : outermost_(rule.return_address.kind == Kind::kUndefined),
      may_be_signed_(rule.return_address_signed),
      interpreter_(rule.interpreter) {
  const Symbolic cfa{Symbolic::kCfa};
  if (rule.cfa.kind == Cfa::Kind::kRegister) {
    Place(cfa, Location::In(rule.cfa.base, rule.cfa.offset));
  } else if (rule.cfa.kind == Cfa::Kind::kLoaded) {
    Place(cfa.Plus(-int64_t{rule.cfa.addend}), Location::At(rule.cfa.base, rule.cfa.offset));
  }
  Place({Symbolic::kReturnAddress}, rule.return_address);
  for (const Register reg : cpu::kCalleeSaved) {
    const bool unchanged = rule[reg].kind == Kind::kUnchanged;
    Place(Symbolic::Callers(reg), unchanged ? Location::In(reg) : rule[reg]);
  }
  AddressIn(kStackPointer);
}

void FrameState::Place(Symbolic value, Location location) {
  if (Raw(location.base) >= cpu::kRegisterCount) return;
  if (location.kind == Kind::kAtCfa) {
    slots_.push_back({{Symbolic::kCfa, location.offset}, value});
  } else if (location.kind == Kind::kAtRegister) {
    slots_.push_back({AddressIn(location.base).Plus(location.offset), value});
  } else if (location.kind == Kind::kRegisterValue && Get(location.base) == Symbolic()) {
    registers_[Raw(location.base)] = value.Plus(-int64_t{location.offset});
  }
}

Symbolic FrameState::AddressIn(Register reg) {
  if (!Get(reg).is_stack_address()) registers_[Raw(reg)] = NewAnchor();
  return Get(reg);
}

Symbolic FrameState::NewAnchor() {
  return {Symbolic::Base{Symbolic::kFirstAnchor + anchor_count_++}};
}

void FrameState::Set(Register reg, Symbolic value) {
  const Symbolic old = std::exchange(registers_[Raw(reg)], value);
  if (reg == kStackPointer && AddressIn(reg).base == old.base)
    DropSlotsBelowStackPointer(old.offset);
  // Once a register is restored, its slot is free for other uses.
  if (value == Symbolic::Callers(reg)) {
    std::erase_if(slots_, [value](const Slot& slot) { return slot.value == value; });
  }
}

void FrameState::DropSlotsBelowStackPointer(int32_t from_offset) {
  const Symbolic sp = Get(kStackPointer);
  std::erase_if(slots_, [&](const Slot& slot) {
    return slot.address.base == sp.base && slot.address.offset >= from_offset &&
           slot.address.offset < sp.offset;
  });
}

Symbolic FrameState::Load(Symbolic address) const {
  const auto slot = std::ranges::find(slots_, address, &Slot::address);
  return slot != slots_.end() ? slot->value : Symbolic();
}

void FrameState::Store(Symbolic address, uint32_t size, Symbolic value) {
  if (!address.is_stack_address()) return;
  std::erase_if(slots_, [&](const Slot& slot) {
    const int64_t distance = int64_t{slot.address.offset} - address.offset;
    return slot.address.base == address.base && distance > -kWordSize && distance < int64_t{size};
  });
  if (size == kWordSize && value != Symbolic()) slots_.push_back({address, value});
}

void FrameState::ReturnFromCall(int32_t popped_bytes) {
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    const auto reg = static_cast<Register>(i);
    if (reg != kStackPointer && std::ranges::count(cpu::kCalleeSaved, reg) == 0) Set(reg, {});
  }
  Set(kStackPointer, Get(kStackPointer).Plus(popped_bytes));
  DropSlotsBelowStackPointer(INT32_MIN);
}

// A frame pointer, if there is one, holds still for longest.
std::array<Register, cpu::kRegisterCount + 2> FrameState::RegistersByPreference() const {
  const bool has_frame_pointer =
      !omits_frame_pointer_ && Load(Get(kFramePointer)) == Symbolic::Callers(kFramePointer);
  std::array<Register, cpu::kRegisterCount + 2> order{
      has_frame_pointer ? kFramePointer : kStackPointer, kStackPointer};
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) order[i + 2] = static_cast<Register>(i);
  return order;
}

std::optional<Location> FrameState::SlotThroughRegister(Symbolic address) const {
  for (const Register reg : RegistersByPreference()) {
    if (Get(reg).base == address.base) return Location::At(reg, address.offset - Get(reg).offset);
  }
  return std::nullopt;
}

// In order: the frame or stack pointer, a slot, any other register.
std::optional<Cfa> FrameState::FindCfa() const {
  const std::optional<Location> direct = SlotThroughRegister({Symbolic::kCfa});
  if (!direct || (direct->base != RegistersByPreference()[0] && direct->base != kStackPointer)) {
    for (const auto& [address, value] : slots_) {
      if (value.base != Symbolic::kCfa || address.base == Symbolic::kCfa) continue;
      if (const auto slot = SlotThroughRegister(address)) {
        return Cfa::LoadedFrom(slot->base, slot->offset, -value.offset);
      }
    }
  }
  if (!direct) return std::nullopt;
  return Cfa::At(direct->base, direct->offset);
}

// A slot is better than a register, since it lasts across calls.
std::optional<Location> FrameState::Find(Symbolic value) const {
  for (const Slot& slot : slots_) {
    if (slot.value != value) continue;
    if (slot.address.base == Symbolic::kCfa) return Location::AtCfa(slot.address.offset);
    if (const auto location = SlotThroughRegister(slot.address)) return location;
  }
  if (cpu::kLinkRegister && value.base == Symbolic::kReturnAddress &&
      Get(*cpu::kLinkRegister) == value)
    return Location::In(*cpu::kLinkRegister);
  const auto* holder = std::ranges::find(registers_, value);
  if (holder == registers_.end()) return std::nullopt;
  return Location::In(static_cast<Register>(holder - registers_.begin()));
}

std::optional<UnwindRule> FrameState::Rule() const {
  if (outermost_)
    return UnwindRule{.return_address = Location::Undefined(), .interpreter = interpreter_};
  const std::optional<Cfa> cfa = FindCfa();
  const std::optional<Location> return_address = Find({Symbolic::kReturnAddress});
  if (!cfa || !return_address) return std::nullopt;

  UnwindRule rule{.cfa = *cfa,
                  .return_address = *return_address,
                  .interpreter = interpreter_,
                  .return_address_signed = may_be_signed_};
  for (const Register reg : cpu::kCalleeSaved) {
    const Location location = Find(Symbolic::Callers(reg)).value_or(Location::Undefined());
    const bool unchanged =
        location.kind == Kind::kRegisterValue && Get(reg) == Symbolic::Callers(reg);
    if (!unchanged) rule.registers[Raw(reg)] = location;
  }
  return rule;
}

void FrameState::Meet(const FrameState& other) {
  anchor_count_ = std::max(anchor_count_, other.anchor_count_);
  omits_frame_pointer_ = omits_frame_pointer_ || other.omits_frame_pointer_;
  may_be_signed_ = may_be_signed_ || other.may_be_signed_;
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    if (registers_[i] != other.registers_[i]) registers_[i] = {};
  }
  AddressIn(kStackPointer);
  std::erase_if(slots_,
                [&other](const Slot& slot) { return other.Load(slot.address) != slot.value; });
  if (interpreter_ != other.interpreter_) interpreter_ = {};
}

void FrameState::DropSpareCopies() {
  const std::optional<UnwindRule> rule = Rule();
  if (!rule) return;
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    if (static_cast<Register>(i) == kStackPointer || registers_[i] == Symbolic()) continue;
    const Symbolic value = std::exchange(registers_[i], {});
    if (Rule() != rule) registers_[i] = value;
  }
  for (size_t i = slots_.size(); i-- > 0;) {
    const Symbolic value = std::exchange(slots_[i].value, {});
    if (Rule() != rule) slots_[i].value = value;
  }
  std::erase_if(slots_, [](const Slot& slot) { return slot.value == Symbolic(); });
}

std::optional<std::string> FrameState::FindChangeSince(const FrameState& earlier) const {
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    const Symbolic value = earlier.registers_[i];
    // An anchor says something only if it leads to a slot.
    const bool matters =
        value.base < Symbolic::kFirstAnchor
            ? value != Symbolic()
            : std::ranges::any_of(
                  earlier.slots_,
                  [value](const Slot& slot) { return slot.address.base == value.base; });
    if (matters && registers_[i] != value) return std::string(cpu::kRegisterNames[i]);
  }
  for (const Slot& slot : earlier.slots_) {
    if (Load(slot.address) != slot.value) return "a saved value's slot";
  }
  return std::nullopt;
}

}  // namespace vmp::asmjit_support
