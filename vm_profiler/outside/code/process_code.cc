#include "vm_profiler/outside/code/process_code.h"

#include <algorithm>
#include <filesystem>

#include "vm_profiler/outside/code/foreign_walks.h"
#include "vm_profiler/sources/own_stack.h"

namespace vmp::internal {

using namespace std::chrono_literals;

bool WalkedStack::has_unknown_code() const {
  return std::ranges::count(frames, RegionId::kNone, &SampledFrame::region) > 0;
}

ProcessCode::ProcessCode(ProcessId id, MappedFiles& files, Complain complain)
    : complain_(std::move(complain)), target_(id, files) {}

void ProcessCode::InheritFrom(const ProcessCode& parent, nanoseconds forked_at) {
  target_.InheritMappings(parent.target_);
  announced_.InheritFrom(parent.announced_);
  library_announces_ = parent.library_announces_;
  ancestors_ = parent.ancestors_;
  const ListingScope scope = parent.target_.listing_scope();
  std::error_code missing;
  const uint64_t size = std::filesystem::file_size(scope.root + PerfMapPath(scope.own_id), missing);
  if (!missing || HasJitdump())
    ancestors_.push_back({scope.own_id, forked_at, missing ? 0 : size, scope.began_at});
}

void ProcessCode::PrepareFor(nanoseconds time) {
  sample_time_ = time;
  frames_.resize(kOwnFrames + kDefaultMaxDepth);
  modules_.Refresh();
  if (!announced_.Apply()) complain_("some of the code that a VM announced made no sense");
  if (time < looked_at_) return;
  looked_at_ = MonotonicTime();
  vms_.Refresh(complain_);
  ReadListings();
}

bool ProcessCode::HasJitdump() const {
  bool has_jitdump = false;
  target_.ForEachMapping([&has_jitdump](const MappedRange& mapped) {
    has_jitdump = mapped.path.ends_with(".dump");
    return !has_jitdump;
  });
  return has_jitdump;
}

void ProcessCode::ReadListings() {
  if (!std::exchange(has_read_listings_, true)) {
    for (const Ancestor& ancestor : ancestors_) listings_.Inherit(ancestor);
    listings_.TakeSuccessors();
  }
  const bool has_jitdump = HasJitdump();
  // A long listing comes in slices, and the samples can wait for all of them.
  constexpr nanoseconds kLongestWait = 10s;
  for (nanoseconds slice_began = MonotonicTime(); listings_.Refresh(has_jitdump);) {
    const nanoseconds now = MonotonicTime();
    if (now - std::exchange(slice_began, now) < JitListings::kLongestRefresh ||
        now - looked_at_ > kLongestWait)
      break;
  }
  std::erase_if(ambiguous_,
                [this](const auto& entry) { return entry.second.until < sample_time_; });
  for (const auto& [id, time] : listings_.TakeSuccessors()) ambiguous_[id] = time;
}

WalkedStack ProcessCode::Keep(std::span<const Frame> frames, WalkEnd end, bool complete) const {
  WalkedStack walked{.end = end, .complete = complete};
  walked.frames.reserve(frames.size());
  ForEachSampledFrame(frames, [&walked](SampledFrame frame) { walked.frames.push_back(frame); });
  if (CutAtAmbiguousCode(ambiguous_, sample_time_, walked.frames)) {
    walked.end = WalkEnd::kUnknownCode;
    walked.complete = false;
  }
  return walked;
}

WalkedStack ProcessCode::WalkPerfCopy(const Registers& registers, std::span<const uint8_t> stack) {
  const auto room = std::span(frames_).first(kDefaultMaxDepth);
  const auto [walk, stack_bytes] = internal::WalkPerfCopy(map_, registers, stack, room);
  WalkedStack walked = Keep(room.first(walk.frame_count), walk.end, walk.complete);
  walked.stack_bytes = stack_bytes;
  return walked;
}

WalkedStack ProcessCode::WalkAgentCopy(const StackCopy& copy, Address caller) {
  const auto room = std::span(frames_).subspan(caller != Address() ? 0 : kOwnFrames);
  const WalkResult walk = WalkCopy(CodeMap::Reader(map_), copy, room);
  OwnWalk kept{room.first(walk.frame_count), walk.end, walk.complete};
  if (caller != Address()) kept = FromCaller(kept, caller, kDefaultMaxDepth);
  return Keep(kept.frames, kept.end, kept.complete);
}

WalkedStack ProcessCode::WalkInPlace(const Registers& registers, Address thread_pointer) {
  if (!library_announces_) vms_.ForgetWhatHasChanged();
  const auto fetch = [this](Address address) { return library_announces_ || vms_.Fetch(address); };
  const auto room = std::span(frames_).first(kDefaultMaxDepth);
  const auto [walk, stack_bytes] = internal::WalkInPlace(
      map_, target_, registers, vms_.StacksOfThread(thread_pointer), fetch, room);
  WalkedStack walked = Keep(room.first(walk.frame_count), walk.end, walk.complete);
  walked.stack_bytes = stack_bytes;
  return walked;
}

}  // namespace vmp::internal
