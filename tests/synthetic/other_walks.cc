#include "tests/synthetic/other_walks.h"

#include <gtest/gtest.h>

#include "codemap/internal/registry.h"
#include "tests/support/table_source.h"
#include "vm_profiler/target/local_target.h"
#include "vm_profiler/walk/deferred_walk.h"
#include "vm_profiler/walk/remote_walk.h"

namespace vmp::test {
namespace {

std::span<uint8_t> RoomForAnyCopy() {
  static std::vector<uint8_t> buffer(size_t{1} << 20);
  return buffer;
}

bool HasResumerWithNoExitFrame(const ThreadStacks& stacks) {
  for (const Stack* stack = stacks.current().resumer; stack != nullptr; stack = stack->resumer) {
    if (stack->exit_frames == nullptr) return true;
  }
  return false;
}

}  // namespace

WalkResult WalkFromCopy(const CodeMap& map, const Context& context, const ThreadStacks& stacks,
                        std::span<Frame> frames) {
  return WalkCopy(CodeMap::Reader(map), CopyStack(context, stacks, RoomForAnyCopy()), frames);
}

WalkResult WalkFromOutside(const CodeMap& map, const Context& context, const ThreadStacks& stacks,
                           std::span<Frame> frames) {
  return internal::WalkRemote(CodeMap::Reader(map), internal::LocalTarget(), context,
                              Address::Of(&stacks), frames);
}

namespace {

WalkResult WalkByPendingMap(const CodeMap& map, Pending way, const Context& context,
                            const ThreadStacks& stacks, std::span<Frame> frames) {
  if (way == Pending::kReadInPlace) return Walk(CodeMap::Reader(map), context, stacks, frames);

  internal::WalkRoom room;
  const internal::SuspendedWalk& rest = room.rest;
  const auto [begun, is_suspended] =
      BeginWalk(CodeMap::Reader(map), context, stacks, frames, internal::AtNewCode::kSuspend, room);
  if (!is_suspended) return begun;
  StackCopy copy;
  // Nothing says how much of a resumer's stack is live if it has no exit frame. The sampler then
  // walks in place too.
  if (!CopyRestOfStack(rest.state, stacks, RoomForAnyCopy(), copy)) {
    EXPECT_TRUE(HasResumerWithNoExitFrame(stacks));
    return Walk(CodeMap::Reader(map), context, stacks, frames);
  }
  WalkResult finished = FinishWalk(map, rest, copy, frames.subspan(begun.frame_count));
  finished.frame_count += begun.frame_count;
  return finished;
}

}  // namespace

WalkResult WalkWithPendingRules(const std::map<RegionId, Region>& regions, RegionId pending,
                                Pending way, const Context& context, const ThreadStacks& stacks,
                                std::span<Frame> frames) {
  CodeMap map;
  const CodeMap::NameKeeper names(map);
  std::map<RegionId, RegionId> given_ids;
  for (const auto& [id, region] : regions) {
    const Result<RegionId> added = id != pending ? map.Add(region)
                                                 : internal::CodeMapAccess::Of(map).AddPending(
                                                       internal::Layer::kRegion, region,
                                                       std::make_shared<TableSource>(region.rules));
    given_ids[added.value()] = id;
  }
  const WalkResult walk = WalkByPendingMap(map, way, context, stacks, frames);
  for (Frame& frame : frames.first(walk.frame_count))
    frame.location.region = given_ids[frame.location.region];
  return walk;
}

}  // namespace vmp::test
