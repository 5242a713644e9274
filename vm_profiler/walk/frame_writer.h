// Everything here is async-signal-safe.
#pragma once

#include <span>
#include <utility>

#include "codemap/internal/registry.h"
#include "vm_profiler/walk.h"

namespace vmp::internal {

// Appends frames to the caller's buffer, and sees to it that an activation which changed tier
// counts once.
class FrameWriter {
 public:
  explicit FrameWriter(std::span<Frame> frames) : frames_(frames) {}

  bool overflowed() const { return overflowed_; }

  // Says that the next frame is not known to be the caller of the last.
  void Break(Frame::Link link) { next_link_ = link; }

  void AddMachineFrame(const Match& match, Address pc, Frame::Kind kind) {
    const RegionRecord* region = match.region;
    const bool is_script =
        region != nullptr && (region->tier == Tier::kBaseline || region->tier == Tier::kOptimized);
    Add(match, pc, kind, is_script && std::exchange(replace_next_compiled_, false));
    if (region != nullptr && region->replaces_interpreted_frame) skip_next_record_ = true;
  }

  void AddInterpretedFrame(const Match& match, Address position) {
    Add(match, position, Frame::Kind::kInterpreted, /*replaced=*/false);
  }

  void AddRecord(const Match& match, Address position, bool replaces_compiled_frame) {
    if (!std::exchange(skip_next_record_, false)) AddInterpretedFrame(match, position);
    if (replaces_compiled_frame) replace_next_compiled_ = true;
  }

  WalkResult Finish(WalkEnd end) const {
    if (overflowed_) end = WalkEnd::kTooDeep;
    return {count_, end, end == WalkEnd::kRoot && all_exact_};
  }

 private:
  void Add(const Match& match, Address address, Frame::Kind kind, bool replaced) {
    if (count_ == frames_.size()) {
      overflowed_ = true;
      return;
    }
    const RegionId region = match.region != nullptr ? match.region->id : RegionId::kNone;
    all_exact_ = all_exact_ && next_link_ == Frame::Link::kExact;
    frames_[count_++] = {{region, match.offset},
                         address,
                         kind,
                         std::exchange(next_link_, Frame::Link::kExact),
                         replaced};
  }

  std::span<Frame> frames_;
  size_t count_ = 0;
  Frame::Link next_link_ = Frame::Link::kExact;
  bool overflowed_ = false;
  bool all_exact_ = true;
  bool skip_next_record_ = false;
  bool replace_next_compiled_ = false;
};

}  // namespace vmp::internal
