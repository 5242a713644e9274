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

}  // namespace vmp::layouts
