#pragma once

#include <boost/container_hash/hash.hpp>
#include <span>
#include <unordered_map>
#include <vector>

#include "codemap/code_map.h"
#include "vm_profiler/discover/module_table.h"
#include "vm_profiler/discover/nameless_code.h"
#include "vm_profiler/profile/code_keeper.h"
#include "vm_profiler/profile/profile_builder.h"
#include "vm_profiler/walk/sampled_frame.h"

namespace vmp::internal {

// Why some of a thread's time has no stack.
enum class Stackless : uint8_t { kKernel, kUnsampled, kLost };
inline constexpr size_t kStacklessCount = 3;

// A profile in the making. Generated code is described as soon as it is seen, since its names will
// not last. Native code is left unnamed, since reading symbols is slow. One thread at a time.
class Recording : public ProfileBuilder {
 public:
  // For the frame chains of another process. The code map can describe those of this one.
  using DescribeChained = std::function<std::optional<LocationDescription>(RegionId)>;

  Recording(const CodeMap& code, ModuleTable& modules, const NamelessCode* places = nullptr,
            DescribeChained describe_chained = {})
      : code_(&code),
        modules_(&modules),
        places_(places),
        describe_chained_(std::move(describe_chained)) {}

  // From now on, the code of each walk's leaf is copied from the process.
  void KeepCodeFrom(const MemoryReader& process) {
    code_keeper_.emplace(process);
    profile().keeps_code = true;
  }
  // Drops what was copied too late. The code map must have every change from before `up_to`.
  void CheckKeptCode(nanoseconds up_to = nanoseconds::max());
  // For the end of a recording whose code map cannot catch up with the last copies.
  void DropUncheckedCode() {
    if (code_keeper_) code_keeper_->DropUncheckedCopies(profile());
  }

  // `frames` is leaf first.
  StackIndex AddWalk(std::span<const SampledFrame> frames, WalkEnd end);
  // A sample for time that no walk stands for.
  void AddStacklessTime(Profile::Thread& thread, Stackless reason, nanoseconds time,
                        nanoseconds cpu_time);

  // The frames that stand for places of the NamelessCode. No two places share a frame, so each can
  // be named later.
  using NamelessFrames = std::vector<std::pair<FrameIndex, RegionId>>;
  const NamelessFrames& nameless_frames() const { return nameless_frames_; }

 private:
  FrameIndex AddNamelessFrame(const SampledFrame& frame, const NamelessCode::Place& place);
  std::optional<LocationDescription> Describe(const SampledFrame& frame) const;
  std::vector<FrameIndex>& FramesAt(const SampledFrame& frame);
  void KeepCodeOf(const SampledFrame& leaf, FrameIndex& innermost);

  const CodeMap* code_;
  ModuleTable* modules_;
  const NamelessCode* places_;
  DescribeChained describe_chained_;
  NamelessFrames nameless_frames_;
  std::optional<CodeKeeper> code_keeper_;
  std::optional<FrameIndex> own_work_note_;  // A stack ends there.
  // Consecutive walks share most of their outer frames, so the last one is kept: root first, and
  // each frame with the stack that ends in it.
  std::vector<std::pair<SampledFrame, StackIndex>> last_walk_;
  WalkEnd last_end_ = WalkEnd::kRoot;
  using LocationKey = std::tuple<RegionId, CodeOffset, Provenance>;
  std::unordered_map<LocationKey, std::vector<FrameIndex>, boost::hash<LocationKey>> frames_at_;
};

}  // namespace vmp::internal
