#pragma once

#include <boost/container_hash/hash.hpp>
#include <span>
#include <unordered_map>
#include <vector>

#include "codemap/code_map.h"
#include "vm_profiler/native/module_table.h"
#include "vm_profiler/profile/profile_builder.h"

namespace vmp::internal {

// A frame as a sample keeps it.
struct SampledFrame {
  RegionId region;
  CodeOffset offset;
  Frame::Link link;

  bool operator==(const SampledFrame&) const = default;
};

// Calls `visit` with each frame of a walk that a profile shows. Async-signal-safe.
void ForEachSampledFrame(std::span<const Frame> frames, const auto& visit) {
  Frame::Link link = Frame::Link::kExact;
  for (const Frame& frame : frames) {
    link = std::max(link, frame.link);  // A frame that is left out passes on its gap.
    if (frame.replaced) continue;
    visit(SampledFrame{frame.location.region, frame.location.offset,
                       std::exchange(link, Frame::Link::kExact)});
  }
}

// A profile in the making. Generated code is described as soon as it is seen, since its names will
// not last. Native code is left unnamed, since reading symbols is slow. One thread at a time.
class Recording : public ProfileBuilder {
 public:
  Recording(const CodeMap& code, ModuleTable& modules) : code_(&code), modules_(&modules) {}

  // `frames` is leaf first.
  StackIndex AddWalk(std::span<const SampledFrame> frames, WalkEnd end);

 private:
  const std::vector<FrameIndex>& FramesAt(const SampledFrame& frame);

  const CodeMap* code_;
  ModuleTable* modules_;
  // Root first, each frame with the stack that ends in it. The next walk mostly begins alike.
  std::vector<std::pair<SampledFrame, StackIndex>> last_walk_;
  WalkEnd last_end_ = WalkEnd::kRoot;
  using LocationKey = std::pair<uint64_t, uint32_t>;
  std::unordered_map<LocationKey, std::vector<FrameIndex>, boost::hash<LocationKey>> frames_at_;
};

}  // namespace vmp::internal
