// Everything here is async-signal-safe.
#pragma once

#include "codemap/internal/packed_rule.h"
#include "vm_profiler/walk/stack_memory.h"

namespace vmp::internal {

// The three registers that nearly every step needs, and no others.
struct PlainFrame {
  Address pc, sp;
  Address fp;  // Zero if it is unknown.
};

// A fast form of Step, for a plain rule that reads only the stack from the frame's `sp` up to
// `limit`. For any other rule it returns false, and changes nothing.
[[gnu::always_inline]] inline bool StepPlain(PackedRule rule, auto& memory, Address limit,
                                             PlainFrame& frame) {
  Address base = frame.sp;
  if (!rule.is_plain_on_stack_pointer()) {
    if (!rule.is_plain_on_frame_pointer() || frame.fp < frame.sp || frame.fp > limit) return false;
    base = frame.fp;
  }
  const Address return_slot = base + rule.return_distance();
  const Address cfa = return_slot + rule.bytes_from_return_slot();
  if (cfa > limit) return false;

  uintptr_t fp = frame.fp.value();
  static_assert(Abi::kCalleeSaved[0] == cpu::kFramePointer);
  if (rule.slot_code(0) != PackedRule::kUnchanged) {
    const Address slot = return_slot + Abi::SlotOffset(0, rule.slot_code(0));
    if (slot < frame.sp || slot > return_slot || !memory.Load(slot, {&fp, 1})) return false;
  }
  uintptr_t pc = 0;
  if (!memory.Load(return_slot, {&pc, 1})) return false;
  frame.fp = Address(fp);
  frame.pc = Address(pc);
  if (rule.is_signed()) frame.pc = cpu::StripSignature(frame.pc);
  frame.sp = cfa;
  return true;
}

}  // namespace vmp::internal
