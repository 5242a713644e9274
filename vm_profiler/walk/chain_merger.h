// Everything here is async-signal-safe.
#pragma once

#include <optional>

#include "vm_profiler/chain/chain_reader.h"
#include "vm_profiler/walk.h"

namespace vmp::internal {

// Puts the frames of chains among those of a finished walk, in the walk's own buffer. Each goes
// just before the machine frame that holds its stack address.
//
// A frame may leave its stack address to its callers, so frames wait after the walk's last until
// one comes with an address.
class ChainMerger final : public ChainSink {
 public:
  ChainMerger(std::span<Frame> frames, const WalkResult& walk) : frames_(frames), walk_(walk) {}

  void Add(const ChainedFrame& frame) override;
  void EndChain(ChainEnd end) override;

  WalkResult result() const { return walk_; }

 private:
  void Wait(const ChainedFrame& frame);
  void PlaceWaitingFrames(StackMark mark);
  void InsertWaitingFramesAt(size_t index, Frame::Link link);
  size_t NextMachineFrame(size_t from) const;
  void Break(RegionId note);
  void Spoil(WalkEnd end);

  std::span<Frame> frames_;
  WalkResult walk_;
  size_t waiting_count_ = 0;
  size_t search_from_ = 0;  // The chain's later frames are run by this one or by its callers.
  std::optional<StackMark> last_mark_;  // Of the frames that were placed last.
  bool has_overflowed_ = false;         // Some of the waiting frames' callers did not fit.
  bool is_chain_over_ = false;          // None of its later frames can be placed.
};

// Merges the chains of this process, as they are now, into a walk of one of its threads.
WalkResult MergeOwnChains(const Registers& registers, const ThreadStacks& stacks,
                          std::span<Frame> frames, const WalkResult& walk);

}  // namespace vmp::internal
