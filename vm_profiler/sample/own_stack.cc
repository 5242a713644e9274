#include "vm_profiler/sample/own_stack.h"

#include <algorithm>

#include "vm_profiler/interop/jit_listings.h"
#include "vm_profiler/platform/loader.h"

namespace vmp::internal {

[[gnu::noinline]] OwnWalk WalkFromCaller(const CodeMap::Reader& code, const ThreadStacks& stacks,
                                         Address caller, std::span<Frame> buffer,
                                         size_t max_depth) {
  __builtin_unwind_init();  // Saves every register that a caller's rule may need.
  const FramePoint here = ThisFramePoint();
  Context context;
  context.registers.set_pc(here.pc);
  context.registers.Set(cpu::kStackPointer, here.sp);
  context.registers.Set(cpu::kFramePointer, here.fp);
  const WalkResult walk = Walk(code, context, stacks, buffer);
  const std::span<const Frame> all = buffer.first(walk.frame_count);

  auto first = std::ranges::find(all, caller, &Frame::address);
  if (first == all.end())
    return {{}, walk.end == WalkEnd::kRoot ? WalkEnd::kUnknownCode : walk.end, false};
  // An interpreted frame comes just before the machine frame that runs it.
  while (first != all.begin() && first[-1].kind == Frame::Kind::kInterpreted) --first;
  const std::span kept(first, all.end());
  if (kept.size() > max_depth) return {kept.first(max_depth), WalkEnd::kTooDeep, false};
  return {kept, walk.end, walk.complete};
}

bool MetNewCode(std::span<const Frame> frames) {
  return std::ranges::any_of(frames, [](const Frame& frame) {
    return frame.location.region == RegionId::kNone && frame.kind != Frame::Kind::kInterpreted &&
           (IsInLoadedImage(frame.address) || JitListings::NoteUnknownCode());
  });
}

}  // namespace vmp::internal
