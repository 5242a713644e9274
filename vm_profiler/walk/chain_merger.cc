#include "vm_profiler/walk/chain_merger.h"

#include <algorithm>

#include "vm_profiler/chain/failure_notes.h"
#include "vm_profiler/chain/own_chains.h"
#include "vm_profiler/walk/frame_writer.h"

namespace vmp::internal {
namespace {

// A longer step between two stack pointers is a switch to another stack.
constexpr uint32_t kLargestMachineFrame = 16 << 20;

uint32_t Distance(StackMark low, StackMark high) { return Raw(high) - Raw(low); }

}  // namespace

void ChainMerger::Add(const ChainedFrame& frame) {
  if (is_chain_over_) return;
  if (!FailedExpression(frame.place).empty()) {
    Break(frame.place);
    return;
  }
  if (frame.place != RegionId::kNone) Wait(frame);
  if (frame.stack_address != Address() && (waiting_count_ > 0 || has_overflowed_))
    PlaceWaitingFrames(MarkOf(frame.stack_address));
}

void ChainMerger::Wait(const ChainedFrame& frame) {
  size_t& count = walk_.frame_count;
  // Machine frames that fill the buffer give up their older half, or no script frame would show.
  if (const size_t older = (count - search_from_) / 2;
      count + waiting_count_ == frames_.size() && older > frames_.size() / 4) {
    std::ranges::copy(frames_.subspan(count), &frames_[count - older]);
    count -= older;
    Spoil(WalkEnd::kTooDeep);
  }
  has_overflowed_ = has_overflowed_ || count + waiting_count_ == frames_.size();
  if (has_overflowed_) return;
  frames_[count + waiting_count_++] = {{frame.place}, frame.position, Frame::Kind::kInterpreted};
}

size_t ChainMerger::NextMachineFrame(size_t from) const {
  while (from < walk_.frame_count && frames_[from].kind == Frame::Kind::kInterpreted) ++from;
  return std::min(from, walk_.frame_count);
}

void ChainMerger::PlaceWaitingFrames(StackMark mark) {
  if (std::exchange(last_mark_, mark) == mark) {
    InsertWaitingFramesAt(search_from_, Frame::Link::kExact);
    return;
  }
  const size_t count = walk_.frame_count;
  size_t at = NextMachineFrame(search_from_);
  for (size_t caller = 0; (caller = NextMachineFrame(at + 1)) < count; at = caller) {
    const uint32_t size = Distance(frames_[at].stack_mark, frames_[caller].stack_mark);
    if (size > kLargestMachineFrame || Distance(frames_[at].stack_mark, mark) >= size) continue;
    // After a gap, the address may as well be in one of the frames that are missing.
    const bool is_in_gap = frames_[at + 1].link == Frame::Link::kGap;
    is_in_gap ? InsertWaitingFramesAt(at + 1, Frame::Link::kGap)
              : InsertWaitingFramesAt(at, std::exchange(frames_[at].link, Frame::Link::kExact));
    return;
  }

  // Script frames are worth having even where the machine frames beneath them are lost.
  const bool is_beyond_walk = walk_.end != WalkEnd::kRoot && walk_.end != WalkEnd::kFiber &&
                              (at == count || Distance(frames_[at].stack_mark, mark) <= INT32_MAX);
  if (is_beyond_walk && walk_.end != WalkEnd::kTooDeep) {
    InsertWaitingFramesAt(count, Frame::Link::kGap);
    return;
  }
  if (!is_beyond_walk) {
    Break(NoteOfFailure(ChainField::kStackAddress));
    return;
  }
  // Nothing says where the last machine frame ends, so it may be the one that runs these.
  if (at > 0) walk_.frame_count = at;
  is_chain_over_ = true;
}

void ChainMerger::InsertWaitingFramesAt(size_t index, Frame::Link link) {
  const auto frames = frames_.first(walk_.frame_count + waiting_count_).subspan(index);
  std::ranges::rotate(frames, frames.end() - static_cast<ptrdiff_t>(waiting_count_));
  if (waiting_count_ > 0) frames[0].link = link;
  walk_.frame_count += waiting_count_;
  search_from_ = index + std::exchange(waiting_count_, 0);
  if (!has_overflowed_) return;
  walk_.frame_count = search_from_;
  Spoil(WalkEnd::kTooDeep);
  is_chain_over_ = true;
}

void ChainMerger::EndChain(ChainEnd end) {
  const bool was_cut = end == ChainEnd::kTooLong || end == ChainEnd::kCopyEnded;
  if (is_chain_over_) {
    // Whatever ended it has been noted.
  } else if (was_cut) {
    // Nothing says which machine frames are newer than the waiting ones, except for the leaf.
    has_overflowed_ = true;
    const size_t after_last = std::min(std::max<size_t>(search_from_, 1), walk_.frame_count);
    InsertWaitingFramesAt(after_last, Frame::Link::kGap);
    if (end == ChainEnd::kCopyEnded) walk_.end = WalkEnd::kCopyEnded;
  } else if (end != ChainEnd::kWhole || waiting_count_ > 0 || has_overflowed_) {
    Break(NoteOfFailure(ChainField::kStackAddress));
  }
  *this = ChainMerger(frames_, walk_);
}

void ChainMerger::Break(RegionId note) {
  Spoil(WalkEnd::kBadChain);
  is_chain_over_ = true;
  if (walk_.frame_count < frames_.size())
    frames_[walk_.frame_count++] = {{note}, Address(), Frame::Kind::kInterpreted};
}

// A walk that has failed keeps its own reason, unless the frames that show it are cut off.
void ChainMerger::Spoil(WalkEnd end) {
  if (walk_.end == WalkEnd::kRoot || walk_.end == WalkEnd::kFiber || end == WalkEnd::kTooDeep)
    walk_.end = end;
  walk_.complete = false;
}

WalkResult MergeOwnChains(const Registers& registers, const ThreadStacks& stacks,
                          std::span<Frame> frames, const WalkResult& walk) {
  if (!own_chains::Exist() || walk.end == WalkEnd::kNotWalkable) return walk;
  ChainMerger merger(frames, walk);
  own_chains::Read(registers, ThreadPointerOf(stacks), *own_chains::places, merger);
  return merger.result();
}

}  // namespace vmp::internal
