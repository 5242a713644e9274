#include "vm_profiler/trace/traced_frame.h"

#include <bit>
#include <utility>

namespace vmp::internal {
namespace {

using cpu::kFramePointer;
using cpu::kStackPointer;
using machine::Computation;
using machine::Operand;
using Kind = TracedValue::Kind;
using Op = machine::Instruction::Op;

// How far from the sample's stack pointer an address may be and still be taken for its frame's.
constexpr size_t kLargestFrame = size_t{1} << 20;

// A stack pointer that has been lost gets this number, where nothing is mapped. A pop then still
// finds what a push has stored.
constexpr Address kLostStackPointer(uintptr_t{1} << 62);

TracedValue Constant(Address number) { return {.kind = Kind::kConstant, .number = number}; }

// A result is as doubtful as the more doubtful of its operands.
TracedValue Combine(const TracedValue& a, const TracedValue& b, const auto& operation) {
  if (!a.number || !b.number) return {};
  Kind kind = a.is_from_sample() || b.is_from_sample() ? Kind::kComputed : Kind::kConstant;
  if (a.kind == Kind::kFromHeap || b.kind == Kind::kFromHeap) kind = Kind::kFromHeap;
  return {.kind = kind, .number = Address(operation(a.number->value(), b.number->value()))};
}

TracedValue Sum(const TracedValue& a, const TracedValue& b) {
  if (b.kind == Kind::kConstant && b.number) return a.Plus(static_cast<int64_t>(b.number->value()));
  return Combine(a, b, std::plus());
}

}  // namespace

TracedValue TracedValue::Plus(int64_t bytes) const {
  if (bytes == 0) return *this;
  if (kind >= Kind::kUnread) return {};
  TracedValue sum = *this;
  sum.source = {};
  if (number) sum.number = *number + bytes;
  if (__builtin_add_overflow(offset, bytes, &sum.offset) && is_from_sample())
    sum.kind = Kind::kComputed;
  return sum;
}

TracedFrame::TracedFrame(FrameProbe& sample, CodeReader& code) : sample_(&sample), code_(&code) {
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    const auto reg = static_cast<Register>(i);
    registers_[i] = {.kind = Kind::kRegister, .base = reg, .number = sample.registers.Get(reg)};
  }
  if (!sp().number) Set(kStackPointer, {});
}

bool TracedFrame::IsOnStack(Address address) const {
  return address - (sample_->registers.sp() - kLargestFrame) < 2 * kLargestFrame;
}

std::optional<Address> TracedFrame::NumberOf(const TracedValue& value) const {
  return value.kind == Kind::kUnread ? code_->ReadWord(value.source) : value.number;
}

TracedValue TracedFrame::Load(const TracedValue& address) const {
  const std::optional<Address> at = address.number;
  if (!at) return {};
  const auto stored = std::ranges::find(slots_, *at, &Slot::address);
  if (stored != slots_.end()) return stored->value;
  if (!IsOnStack(*at)) {
    // A coroutine returns on the stack of its resumer, which the walk may be able to read.
    const bool is_at_sp =
        sp().is_from_sample() && *at - sp().number.value_or(Address()) < kLargestFrame;
    const std::optional<Address> word = is_at_sp ? sample_->ReadStack(*at) : std::nullopt;
    return {.kind = word ? Kind::kComputed : Kind::kUnread, .number = word, .source = *at};
  }
  const Address lowest_live =
      sample_->registers.sp() - (sample_->is_interrupted ? Abi::kRedZoneSize : 0);
  if (!address.is_from_sample() || *at < lowest_live) return {};
  return {.kind = address.kind == Kind::kRegister ? Kind::kSlot : Kind::kComputed,
          .base = address.base,
          .slot_offset = address.offset,
          .number = sample_->ReadStack(*at),
          .source = *at};
}

TracedValue TracedFrame::AddressOf(const Operand& operand) const {
  TracedValue base = (*this)[operand.reg];
  if (base.kind == Kind::kUnread) base = {.kind = Kind::kFromHeap, .number = NumberOf(base)};
  if (operand.kind == Operand::Kind::kIndexedMemory) {
    const TracedValue scale = Constant(Address(operand.scale));
    base = Sum(base, Combine((*this)[operand.index], scale, std::multiplies()));
  }
  return base.Plus(operand.offset);
}

TracedValue TracedFrame::Read(const Operand& operand) const {
  if (operand.kind == Operand::Kind::kNone) return {};
  if (operand.is_register()) return (*this)[operand.reg];
  if (operand.is_memory()) return Load(AddressOf(operand));

  // Even if its index is known, any entry of a table will do, and some other may lead to a return.
  const bool has_base = operand.reg != operand.index;
  const std::optional<Address> base = has_base ? NumberOf((*this)[operand.reg]) : Address();
  if (base && IsOnStack(*base)) return Load(AddressOf(operand));
  if (!base || operand.scale + (has_base ? 0 : 1) != kWordSize) return {};
  return {.kind = Kind::kTableEntry, .source = *base + operand.offset};
}

TracedValue TracedFrame::TargetOf(const machine::FullInstruction& in) const {
  const Computation& computation = in.computation;
  if (computation.op == Computation::Op::kGoTo) return Constant(computation.constant);
  if (computation.op == Computation::Op::kGoToGlobal) return Load(Constant(computation.constant));
  return Read(in.from.kind != Operand::Kind::kNone ? in.from : computation.from);
}

TracedValue TracedFrame::Compute(const Computation& computation) const {
  const TracedValue& old = (*this)[computation.to];
  const TracedValue source = computation.from.kind == Operand::Kind::kNone
                                 ? Constant(computation.constant)
                                 : Read(computation.from);
  constexpr uintptr_t kLowHalf = UINT32_MAX;
  const uintptr_t mask = computation.is_32_bit ? kLowHalf : UINTPTR_MAX;
  const auto apply = [&](const auto& operation) {
    return Combine(old, source,
                   [&](uintptr_t a, uintptr_t b) { return operation(a & mask, b) & mask; });
  };
  switch (computation.op) {
    case Computation::Op::kCopy:
      return Combine(source, Constant(Address(mask)), std::bit_and());
    case Computation::Op::kMayCopy:
      // As with a branch, either way will do, but only for finding where a jump goes.
      return source.kind == Kind::kUnread && !computation.is_32_bit ? source : TracedValue();
    case Computation::Op::kLoadGlobal:
      return computation.is_32_bit ? TracedValue() : Load(source);
    case Computation::Op::kAdd:
      return computation.is_32_bit ? apply(std::plus()) : Sum(old, source);
    case Computation::Op::kSubtract:
      return apply(std::minus());
    case Computation::Op::kAnd:
      return apply(std::bit_and());
    case Computation::Op::kShiftLeft:
      return apply([](uintptr_t a, uintptr_t b) { return a << b % 64; });
    case Computation::Op::kShiftRight:
      return apply([](uintptr_t a, uintptr_t b) { return a >> b % 64; });
    default:
      return {};
  }
}

void TracedFrame::Execute(const machine::FullInstruction& in) {
  if (in.computation.op != Computation::Op::kNone) {
    Set(in.computation.to, Compute(in.computation));
    return;
  }
  switch (in.op) {
    case Op::kMove:
      if (!in.loads() && !in.to.is_memory()) {
        Write(in.to, Read(in.from));
        break;
      }
      Move(in, AddressOf(in.memory()));
      if (in.addend != 0) Set(in.memory().reg, (*this)[in.memory().reg].Plus(in.addend));
      break;
    case Op::kExchange: {
      const TracedValue old_to = Read(in.to);
      Write(in.to, Read(in.from));
      Write(in.from, old_to);
      break;
    }
    case Op::kLoadAddress:
      Write(in.to, in.from.kind != Operand::Kind::kNone ? AddressOf(in.from) : TracedValue());
      break;
    case Op::kAddToMemory:
      Write(in.to, Read(in.to).Plus(in.addend));
      break;
    case Op::kPush:
      Move(in, sp().Plus(-in.stack_bytes));
      Set(kStackPointer, sp().Plus(-in.stack_bytes));
      break;
    case Op::kPop: {
      // A pop into memory computes its address with the new stack pointer.
      const TracedValue top = sp();
      Set(kStackPointer, top.Plus(in.stack_bytes));
      Move(in, top);
      break;
    }
    case Op::kLeave:
      Set(kStackPointer, (*this)[kFramePointer].Plus(kWordSize));
      Set(kFramePointer, Load((*this)[kFramePointer]));
      break;
    case Op::kOther:
      // Narrow stores and stack probes never hold a link to the caller, so they are passed over.
      if (in.stored_bytes >= kWordSize && in.to.is_memory()) Write(in.to, {});
      break;
    default:
      break;
  }
  for (machine::RegisterMask left = in.clobbered; left != 0; left &= left - 1)
    Set(static_cast<Register>(std::countr_zero(left)), {});
}

// Loads or stores one word, or a pair.
void TracedFrame::Move(const machine::Instruction& in, const TracedValue& address) {
  if (in.loads()) {
    const TracedValue second = in.second ? Load(address.Plus(kWordSize)) : TracedValue();
    Write(in.to, Load(address));
    if (in.second) Set(*in.second, second);
  } else {
    Store(address, Read(in.from));
    if (in.second) Store(address.Plus(kWordSize), (*this)[*in.second]);
  }
}

void TracedFrame::Write(const Operand& operand, const TracedValue& value) {
  if (operand.is_register()) {
    Set(operand.reg, value);
  } else if (operand.kind != Operand::Kind::kNone) {
    Store(AddressOf(operand), value);
  }
}

void TracedFrame::Set(Register reg, TracedValue value) {
  if (reg == kStackPointer && !value.number)
    value = {.kind = Kind::kFromHeap, .number = kLostStackPointer};
  registers_[Raw(reg)] = value;
}

// Of the stores to the heap, only that of a stack address is kept, since code may park its stack
// pointer there.
void TracedFrame::Store(const TracedValue& address, const TracedValue& value) {
  if (!address.number) return;
  const Address at = *address.number;
  auto slot = std::ranges::find(slots_, at, &Slot::address);
  if (slot == slots_.end()) {
    const bool is_near_sp =
        at - (sp().number.value_or(Address()) - kLargestFrame) < 2 * kLargestFrame;
    if (!is_near_sp && !IsOnStack(at) && !IsOnStack(value.number.value_or(Address()))) return;
    if (slots_.size() < kMostSlots) {
      slots_.push_back({at, value});
      return;
    }
    // The oldest slots are those of the prologue, so a newer one makes way.
    slot =
        std::ranges::find_if(slots_, [](const Slot& old) { return !old.value.is_from_sample(); });
    if (slot == slots_.end()) --slot;
  }
  *slot = {at, value};
}

void TracedFrame::ReturnFromCall(int32_t popped_bytes) {
  Set(kStackPointer, sp().Plus(popped_bytes));
  const Address top = sp().number.value_or(Address());
  const auto is_dead = [top](const Slot& slot) { return top - 1 - slot.address < kLargestFrame; };
  slots_.erase(std::ranges::remove_if(slots_, is_dead).begin(), slots_.end());
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    if (const auto reg = static_cast<Register>(i); reg != kStackPointer && !IsCalleeSaved(reg))
      registers_[i] = {};
  }
}

}  // namespace vmp::internal
