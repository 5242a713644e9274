// Everything here is async-signal-safe.
#pragma once

#include <span>
#include <utility>

#include "codemap/internal/lookup_cache.h"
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

  // Where a loop may put exact frames that replace nothing, and then say how far it got. It is
  // empty while the next frame needs more care than that.
  std::pair<Frame*, Frame*> room() const {
    const bool is_plain = next_link_ == Frame::Link::kExact && !replace_next_compiled_;
    return {frames_.data() + count_, frames_.data() + (is_plain ? frames_.size() : count_)};
  }
  void FilledUpTo(const Frame* end) { count_ = static_cast<size_t>(end - frames_.data()); }

  // Field by field, since GCC would assemble a whole Frame in memory and stall on reading it back.
  static void Fill(Frame& frame, CodeLocation location, Address address, Frame::Kind kind,
                   Frame::Link link = Frame::Link::kExact, bool replaced = false) {
    frame.location.region = location.region;
    frame.location.offset = location.offset;
    frame.address = address;
    frame.kind = kind;
    frame.link = link;
    frame.replaced = replaced;
  }

  void AddMachineFrame(const CodeFacts& code, Address pc, Frame::Kind kind) {
    Add(code.location, pc, kind,
        code.is_compiled_script && std::exchange(replace_next_compiled_, false));
    if (code.replaces_interpreted_frame) skip_next_record_ = true;
  }

  void AddInterpretedFrame(CodeLocation location, Address position) {
    Add(location, position, Frame::Kind::kInterpreted, /*replaced=*/false);
  }

  void AddRecord(CodeLocation location, Address position, bool replaces_compiled_frame) {
    if (!std::exchange(skip_next_record_, false)) AddInterpretedFrame(location, position);
    if (replaces_compiled_frame) replace_next_compiled_ = true;
  }

  WalkResult Finish(WalkEnd end) const {
    if (overflowed_) end = WalkEnd::kTooDeep;
    return {count_, end, end == WalkEnd::kRoot && all_exact_};
  }

 private:
  void Add(CodeLocation location, Address address, Frame::Kind kind, bool replaced) {
    if (count_ == frames_.size()) {
      overflowed_ = true;
      return;
    }
    all_exact_ = all_exact_ && next_link_ == Frame::Link::kExact;
    Fill(frames_[count_++], location, address, kind, std::exchange(next_link_, Frame::Link::kExact),
         replaced);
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
