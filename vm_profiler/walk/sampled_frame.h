#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "vm_profiler/walk.h"

namespace vmp::internal {

// A frame as a sample keeps it. It has no address, so it stays right when code moves or dies.
struct SampledFrame {
  RegionId region;
  CodeOffset offset;
  Frame::Link link;
  Provenance provenance;

  bool operator==(const SampledFrame&) const = default;
};

// Calls `visit` with each frame of a walk that a profile shows. A replaced frame is left out, and
// passes any gap on to the next frame. If the last frames are left out, their gap is returned.
// Async-signal-safe.
Frame::Link ForEachSampledFrame(std::span<const Frame> frames, const auto& visit) {
  Frame::Link link = Frame::Link::kExact;
  for (const Frame& frame : frames) {
    link = std::max(link, frame.link);
    if (frame.replaced) continue;
    visit(SampledFrame{frame.location.region, frame.location.offset,
                       std::exchange(link, Frame::Link::kExact), frame.provenance});
  }
  return link;
}

}  // namespace vmp::internal
