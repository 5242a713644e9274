// Everything here is async-signal-safe.
#pragma once

#include <span>
#include <utility>

#include "codemap/internal/lookup_cache.h"
#include "vm_profiler/walk.h"

namespace vmp::internal {

inline StackMark MarkOf(Address on_stack) { return static_cast<StackMark>(on_stack.value()); }

// Appends frames to the caller's buffer, and sees to it that an activation which changed tier
// counts once.
class FrameWriter {
 public:
  // What the frames so far mean for those to come. A walk that goes on later keeps this.
  struct Carry {
    Frame::Link next_link = Frame::Link::kExact;
    bool all_exact = true;
    bool skip_next_record = false;
    bool replace_next_compiled = false;
  };

  FrameWriter(std::span<Frame> frames, Carry& carry) : frames_(frames), carry_(carry) {}

  bool empty() const { return count_ == 0; }
  bool overflowed() const { return overflowed_; }

  // Says that the next frame is not known to be the caller of the last.
  void Break(Frame::Link link) { carry_.next_link = link; }
  // Says that the last frame was left by following its frame pointer.
  void MarkGuess() {
    if (!overflowed_) frames_[count_ - 1].provenance = Provenance::kGuessed;
    Break(Frame::Link::kGuessed);
  }

  // Returns the room in which a fast loop may put exact frames that replace nothing, before it
  // calls FilledUpTo. There is none while the next frame needs more care than that.
  std::pair<Frame*, Frame*> room() const {
    const bool is_plain = carry_.next_link == Frame::Link::kExact && !carry_.replace_next_compiled;
    return {frames_.data() + count_, frames_.data() + (is_plain ? frames_.size() : count_)};
  }
  void FilledUpTo(const Frame* end) { count_ = static_cast<size_t>(end - frames_.data()); }

  // This stores field by field, since GCC would assemble a whole Frame in memory and stall on
  // reading it back.
  static void Fill(Frame& frame, CodeLocation location, Address address, Address sp,
                   Frame::Kind kind, Provenance provenance, Frame::Link link = Frame::Link::kExact,
                   bool replaced = false) {
    frame.location.region = location.region;
    frame.location.offset = location.offset;
    frame.address = address;
    frame.kind = kind;
    frame.link = link;
    frame.replaced = replaced;
    frame.provenance = provenance;
    frame.stack_mark = MarkOf(sp);
  }

  void AddMachineFrame(const CodeFacts& code, Address pc, Address sp, Frame::Kind kind,
                       Provenance provenance) {
    Add(code.location, pc, sp, kind, provenance,
        code.is_compiled_script && std::exchange(carry_.replace_next_compiled, false));
    if (code.replaces_interpreted_frame) carry_.skip_next_record = true;
  }

  void AddInterpretedFrame(CodeLocation location, Address position) {
    Add(location, position, Address(), Frame::Kind::kInterpreted, Provenance::kNone,
        /*replaced=*/false);
  }

  void AddRecord(CodeLocation location, Address position, bool replaces_compiled_frame) {
    if (!std::exchange(carry_.skip_next_record, false)) AddInterpretedFrame(location, position);
    if (replaces_compiled_frame) carry_.replace_next_compiled = true;
  }

  WalkResult Finish(WalkEnd end) const {
    if (overflowed_) end = WalkEnd::kTooDeep;
    return {count_, end, end == WalkEnd::kRoot && carry_.all_exact};
  }

 private:
  void Add(CodeLocation location, Address address, Address sp, Frame::Kind kind,
           Provenance provenance, bool replaced) {
    if (count_ == frames_.size()) {
      overflowed_ = true;
      return;
    }
    carry_.all_exact = carry_.all_exact && carry_.next_link == Frame::Link::kExact;
    Fill(frames_[count_++], location, address, sp, kind, provenance,
         std::exchange(carry_.next_link, Frame::Link::kExact), replaced);
  }

  std::span<Frame> frames_;
  Carry& carry_;
  size_t count_ = 0;
  bool overflowed_ = false;
};

}  // namespace vmp::internal
