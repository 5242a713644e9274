#include "codemap/layouts.h"

namespace vmp::layouts {
namespace {

using cpu::kFramePointer;
using cpu::kLinkRegister;
using cpu::kStackPointer;

// Returns a rule whose return address is stored `depth` bytes above where `base` points, and whose
// CFA is `above` bytes above that slot.
UnwindRule ReturnAddressAbove(Register base, int32_t depth, int32_t above) {
  return {Cfa::At(base, depth + above), Location::AtCfa(-above)};
}

// Returns a rule for a frame in which `base` points at the saved frame pointer, with the return
// address right above it.
UnwindRule FrameRecordAt(Register base, int32_t popped_bytes) {
  return ReturnAddressAbove(base, kWordSize, kWordSize + popped_bytes)
      .With(kFramePointer, Location::AtCfa(-2 * kWordSize - popped_bytes));
}

// Like the overload above, for a frame whose CFA is not at a constant offset from `base`.
UnwindRule FrameRecordAt(Register base, Cfa cfa) {
  return UnwindRule{cfa, Location::At(base, kWordSize)}.With(kFramePointer, Location::At(base, 0));
}

UnwindRule ReturnAddressInRegister(LinkRegisters links, Cfa cfa) {
  return {cfa, Location::In(links.return_address)};
}

// On a CPU with a link register, `ret` cannot pop arguments. A separate instruction pops them
// first, so the `ret` needs a state of its own.
Layout ThenReturn(Layout states, int32_t popped_bytes) {
  if (kLinkRegister && popped_bytes != 0) states.push_back(AtEntry());
  return states;
}

}  // namespace

UnwindRule AtEntry(int32_t popped_bytes) {
  if (kLinkRegister) return {Cfa::At(kStackPointer, popped_bytes), Location::In(*kLinkRegister)};
  return ReturnAddressAbove(kStackPointer, 0, kWordSize + popped_bytes);
}

UnwindRule FramePointerBody(int32_t popped_bytes) {
  return FrameRecordAt(kFramePointer, popped_bytes);
}

UnwindRule Outermost() { return {Cfa::At(kStackPointer, 0), Location::Undefined()}; }

Layout FramelessLeaf(int32_t popped_bytes) {
  return ThenReturn({AtEntry(popped_bytes)}, popped_bytes);
}

Layout FramePointerFunction(int32_t popped_bytes) {
  return ThenReturn({AtEntry(popped_bytes), FrameRecordAt(kStackPointer, popped_bytes),
                     FramePointerBody(popped_bytes), AtEntry(popped_bytes)},
                    popped_bytes);
}

Layout FixedSizeFrame(int32_t frame_bytes, int32_t popped_bytes) {
  const UnwindRule body =
      kLinkRegister ? ReturnAddressAbove(kStackPointer, 0, frame_bytes + popped_bytes)
                    : ReturnAddressAbove(kStackPointer, frame_bytes, kWordSize + popped_bytes);
  return ThenReturn({AtEntry(popped_bytes), body, AtEntry(popped_bytes)}, popped_bytes);
}

Layout TailCallShuffle(LinkRegisters links, int32_t outgoing_bytes) {
  const UnwindRule in_registers = ReturnAddressInRegister(links, Cfa::At(links.caller_sp, 0));
  return {in_registers.With(kFramePointer, Location::In(links.frame_pointer)), in_registers,
          ReturnAddressInRegister(links, Cfa::At(kStackPointer, outgoing_bytes)),
          AtEntry(outgoing_bytes)};
}

Layout DroppingAdaptor(LinkRegisters links) {
  return {FrameRecordAt(links.frame_pointer, Cfa::At(links.caller_sp, 0))};
}

Layout ArgumentsAdaptor(LinkRegisters links) {
  const Cfa in_register = Cfa::At(links.caller_sp, 0);
  return {{in_register, kLinkRegister ? AtEntry().return_address : Location::At(kStackPointer, 0)},
          FrameRecordAt(kStackPointer, in_register),
          FrameRecordAt(kFramePointer, in_register),
          FrameRecordAt(kFramePointer, Cfa::LoadedFrom(kFramePointer, -kWordSize)),
          ReturnAddressInRegister(links, in_register),
          ReturnAddressInRegister(links, Cfa::At(kStackPointer, 0)),
          AtEntry()};
}

Layout ExitFrame(LinkRegisters links) { return ArgumentsAdaptor(links); }

Layout EntryFrame() {
  Layout pushes = {FramePointerBody()};
  int32_t top = -2 * kWordSize;
  for (size_t next = 1; next < internal::Abi::kCalleeSaved.size(); top -= cpu::kPushSize) {
    UnwindRule rule = pushes.back();
    for (int32_t slot = top - cpu::kPushSize; slot < top; slot += kWordSize)
      rule = rule.With(internal::Abi::kCalleeSaved[next++], Location::AtCfa(slot));
    pushes.push_back(rule);
  }
  Layout states = {AtEntry(), FrameRecordAt(kStackPointer, 0)};
  states.insert(states.end(), pushes.begin(), pushes.end());
  states.insert(states.end(), pushes.rbegin() + 1, pushes.rend());
  states.push_back(AtEntry());
  return states;
}

}  // namespace vmp::layouts
