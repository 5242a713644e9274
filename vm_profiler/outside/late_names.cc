#include "vm_profiler/outside/late_names.h"

#include <algorithm>

#include "vm_profiler/outside/code/runtime_names.h"

namespace vmp::internal {
namespace {

using Owner = CodeOwners::Owner;
using Place = NamelessCode::Place;

class LateNamer {
 public:
  LateNamer(Recording& recording, nanoseconds began, const Runtime* runtime)
      : recording_(recording), profile_(recording.profile()), began_(began), runtime_(runtime) {}

  // Most places have had one owner, and their frame is renamed where it stands.
  void Name(FrameIndex frame, const Place& place, std::vector<const Owner*> owners) {
    const Owner* first = CodeOwners::Choose(owners, place, began_);
    const auto keeps_owner = [&](const Owner* other) {
      return std::ranges::all_of(std::array{other->came_after, other->came_by}, [&](auto time) {
        return CodeOwners::Choose(owners, place, std::max(began_, time + nanoseconds(1))) == first;
      });
    };
    constexpr size_t kMostToCompare = 8;
    if (owners.size() > kMostToCompare || !std::ranges::all_of(owners, keeps_owner)) {
      contested_[frame] = {&place, std::move(owners)};
    } else if (first != nullptr) {
      profile_.frames[Raw(frame)] = Named(profile_[frame], place, *first);
    }
  }

  // The rest are named event by event, by its time.
  void NameContestedFrames() {
    if (contested_.empty()) return;
    for (const auto& [caller, frame] : profile_.stacks) {
      is_contested_.push_back(contested_.contains(frame) ||
                              (caller != StackIndex::kNone && is_contested_[Raw(caller)]));
    }
    for (Profile::Thread& thread : profile_.threads) {
      for (Profile::Sample& sample : thread.samples) Restack(sample.stack, sample.time);
      for (Profile::Allocation& block : thread.allocations) Restack(block.stack, block.time);
      for (Profile::Marker& marker : thread.markers)
        Restack(marker.stack, marker.end.value_or(marker.start));
    }
  }

 private:
  Profile::Frame Named(Profile::Frame frame, const Place& place, const Owner& owner) {
    const Region& region = *owner.region;
    const auto [known, is_new] = functions_.try_emplace(&region);
    if (is_new) {
      SourceFunction function = region.function;
      const Tier tier = runtime_ != nullptr ? ParseListedName(*runtime_, function) : Tier::kJit;
      known->second = {recording_.AddFunction(function, tier), tier};
    }
    std::tie(frame.function, frame.tier) = known->second;
    const auto offset = static_cast<CodeOffset>(place.address - owner.range.start);
    const auto next = std::ranges::upper_bound(region.positions, offset, {}, &PositionRow::start);
    if (next != region.positions.begin()) frame.position = next[-1].position;
    return frame;
  }

  void Restack(StackIndex& stack, nanoseconds time) {
    std::vector<FrameIndex> frames;
    for (; stack != StackIndex::kNone && is_contested_[Raw(stack)]; stack = profile_[stack].caller)
      frames.push_back(profile_[stack].frame);
    for (; !frames.empty(); frames.pop_back())
      stack = recording_.AddStack(stack, FrameAt(frames.back(), began_ + time));
  }

  FrameIndex FrameAt(FrameIndex frame, nanoseconds time) {
    const auto found = contested_.find(frame);
    if (found == contested_.end()) return frame;
    const auto& [place, owners] = found->second;
    const Owner* owner = CodeOwners::Choose(owners, *place, time);
    return owner != nullptr ? recording_.AddFrame(Named(profile_[frame], *place, *owner)) : frame;
  }

  Recording& recording_;
  Profile& profile_;
  const nanoseconds began_;
  const Runtime* const runtime_;
  std::map<const Region*, std::pair<FunctionIndex, Tier>> functions_;
  std::map<FrameIndex, std::pair<const Place*, std::vector<const Owner*>>> contested_;
  std::vector<bool> is_contested_;  // For each stack that the recording had.
};

}  // namespace

void AddLateNames(Recording& recording, nanoseconds began, const NamelessCode& places,
                  const CodeOwners& owners, const Runtime* runtime) {
  if (owners.empty()) return;
  LateNamer namer(recording, began, runtime);
  for (const auto& [frame, id] : recording.nameless_frames()) {
    if (const Place* place = places.Find(id))
      namer.Name(frame, *place, owners.AllAt(place->address));
  }
  namer.NameContestedFrames();
}

}  // namespace vmp::internal
