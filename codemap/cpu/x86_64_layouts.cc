#include "codemap/layouts.h"

namespace vmp::layouts {
namespace {

// The return address is `depth` bytes above where `base` points.
UnwindRule ReturnAddressAbove(Register base, int32_t depth, int32_t popped_bytes) {
  return {Cfa::At(base, depth + kWordSize + popped_bytes),
          Location::AtCfa(-kWordSize - popped_bytes)};
}

// `base` points at the caller's frame pointer, with the return address right above it.
UnwindRule FrameRecordAt(Register base, int32_t popped_bytes) {
  return ReturnAddressAbove(base, kWordSize, popped_bytes)
      .With(Register::kRbp, Location::AtCfa(-2 * kWordSize - popped_bytes));
}

// The same, in a frame whose size is not known until it runs.
UnwindRule FrameRecordAt(Register base, Cfa cfa) {
  return UnwindRule{cfa, Location::At(base, kWordSize)}.With(Register::kRbp, Location::At(base, 0));
}

UnwindRule ReturnAddressInRegister(LinkRegisters links, Cfa cfa) {
  return {cfa, Location::In(links.return_address)};
}

}  // namespace

UnwindRule AtEntry(int32_t popped_bytes) {
  return ReturnAddressAbove(Register::kRsp, 0, popped_bytes);
}

UnwindRule FramePointerBody(int32_t popped_bytes) {
  return FrameRecordAt(Register::kRbp, popped_bytes);
}

UnwindRule Outermost() { return {Cfa::At(Register::kRsp, 0), Location::Undefined()}; }

Layout FramelessLeaf(int32_t popped_bytes) { return {AtEntry(popped_bytes)}; }

Layout FramePointerFunction(int32_t popped_bytes) {
  return {AtEntry(popped_bytes), FrameRecordAt(Register::kRsp, popped_bytes),
          FramePointerBody(popped_bytes), AtEntry(popped_bytes)};
}

Layout FixedSizeFrame(int32_t frame_bytes, int32_t popped_bytes) {
  return {AtEntry(popped_bytes), ReturnAddressAbove(Register::kRsp, frame_bytes, popped_bytes),
          AtEntry(popped_bytes)};
}

Layout TailCallShuffle(LinkRegisters links, int32_t outgoing_bytes) {
  const UnwindRule in_registers = ReturnAddressInRegister(links, Cfa::At(links.caller_sp, 0));
  return {in_registers.With(Register::kRbp, Location::In(links.frame_pointer)), in_registers,
          ReturnAddressInRegister(links, Cfa::At(Register::kRsp, outgoing_bytes)),
          AtEntry(outgoing_bytes)};
}

Layout DroppingAdaptor(LinkRegisters links) {
  return {FrameRecordAt(links.frame_pointer, Cfa::At(links.caller_sp, 0))};
}

Layout ArgumentsAdaptor(LinkRegisters links) {
  const Cfa in_register = Cfa::At(links.caller_sp, 0);
  return {{in_register, Location::At(Register::kRsp, 0)},
          FrameRecordAt(Register::kRsp, in_register),
          FrameRecordAt(Register::kRbp, in_register),
          FrameRecordAt(Register::kRbp, Cfa::LoadedFrom(Register::kRbp, -kWordSize)),
          ReturnAddressInRegister(links, in_register),
          ReturnAddressInRegister(links, Cfa::At(Register::kRsp, 0)),
          AtEntry()};
}

Layout ExitFrame(LinkRegisters links) { return ArgumentsAdaptor(links); }

Layout EntryFrame() {
  Layout pushes = {FramePointerBody()};
  for (size_t i = 1; i < cpu::kCalleeSaved.size(); ++i) {
    const int32_t slot = -(2 + static_cast<int32_t>(i)) * kWordSize;
    pushes.push_back(pushes.back().With(cpu::kCalleeSaved[i], Location::AtCfa(slot)));
  }
  Layout states = {AtEntry(), FrameRecordAt(Register::kRsp, 0)};
  states.insert(states.end(), pushes.begin(), pushes.end());
  states.insert(states.end(), pushes.rbegin() + 1, pushes.rend());
  states.push_back(AtEntry());
  return states;
}

}  // namespace vmp::layouts
