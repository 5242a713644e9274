#include "vm_profiler/sources/own_stack.h"

#include <algorithm>

#include "vm_profiler/target/local_target.h"

namespace vmp::internal {

[[gnu::noinline]] OwnWalk WalkFromCaller(const CodeMap::Reader& code, const ThreadStacks& stacks,
                                         Address caller, std::span<Frame> buffer,
                                         size_t max_depth) {
  Context context;
  ReadContextOfThisFrame(context);
  const WalkResult walk = Walk(code, context, stacks, buffer);
  return FromCaller({buffer.first(walk.frame_count), walk.end, walk.complete}, caller, max_depth);
}

OwnWalk FromCaller(const OwnWalk& walk, Address caller, size_t max_depth) {
  const std::span<const Frame> all = walk.frames;
  auto first = std::ranges::find(all, caller, &Frame::address);
  if (first == all.end())
    return {{}, walk.end == WalkEnd::kRoot ? WalkEnd::kUnknownCode : walk.end, false};
  // An interpreted frame comes just before the machine frame that runs it.
  while (first != all.begin() && first[-1].kind == Frame::Kind::kInterpreted) --first;
  const std::span kept(first, all.end());
  if (kept.size() > max_depth) return {kept.first(max_depth), WalkEnd::kTooDeep, false};
  return {kept, walk.end, walk.complete};
}

bool MayBeNewCode(Address address, Discovery& discovery) {
  return LocalTarget::IsInLoadedImage(address).value_or(false) || discovery.NoteUnknownCode();
}

bool MetNewCode(std::span<const Frame> frames, Discovery& discovery) {
  return std::ranges::any_of(frames, [&discovery](const Frame& frame) {
    return frame.location.region == RegionId::kNone && frame.kind != Frame::Kind::kInterpreted &&
           MayBeNewCode(frame.address, discovery);
  });
}

}  // namespace vmp::internal
