#include "vm_profiler/profile/recording.h"

#include "vm_profiler/chain/failure_notes.h"

namespace vmp::internal {
namespace {

// A later sample describes such a place again, so its note must not be kept for that one.
bool IsLostName(const SampledFrame& frame, const std::vector<FrameIndex>& added,
                const Profile& profile) {
  return IsPlaceId(frame.region) &&
         profile[profile[added[0]].function].kind == Profile::Function::Kind::kNote;
}

}  // namespace

StackIndex Recording::AddWalk(std::span<const SampledFrame> frames, WalkEnd end) {
  if (std::exchange(last_end_, end) != end) last_walk_.clear();
  size_t shared = 0;
  while (shared < std::min(frames.size(), last_walk_.size()) &&
         last_walk_[shared].first == frames[frames.size() - 1 - shared])
    ++shared;
  last_walk_.resize(shared);

  StackIndex stack = shared > 0 ? last_walk_.back().second : StackIndex::kNone;
  if (shared == 0 && end != WalkEnd::kRoot) stack = AddStack(stack, AddNote(ToString(end)));
  bool has_lost_name = false;
  for (size_t i = frames.size() - shared; i-- > 0;) {
    std::vector<FrameIndex>& added = FramesAt(frames[i]);
    if (i == 0 && code_keeper_) KeepCodeOf(frames[0], added.back());
    if (added[0] == own_work_note_) {
      // The callers in the same library are the profiler's too.
      while (last_walk_.size() > 1 && last_walk_.back().first.region == frames[i].region)
        last_walk_.pop_back();
      stack = AddStack(last_walk_.empty() ? stack : last_walk_.back().second, added);
      break;
    }
    stack = AddStack(stack, added);
    if (frames[i].link == Frame::Link::kGap) stack = AddStack(stack, AddNote("gap"));
    if (frames[i].link == Frame::Link::kGuessed) stack = AddStack(stack, AddNote("guessed"));
    last_walk_.emplace_back(frames[i], stack);
    has_lost_name |= IsLostName(frames[i], added, profile());
  }
  if (has_lost_name) last_walk_.clear();
  return stack;
}

// The sample is dated like the thread's latest. That keeps the samples in order, since a newer one
// may be on its way already.
void Recording::AddStacklessTime(Profile::Thread& thread, Stackless reason, nanoseconds time,
                                 nanoseconds cpu_time) {
  constexpr std::array<std::string_view, kStacklessCount> kNotes = {kKernelNote, kUnsampledNote,
                                                                    kLostNote};
  thread.samples.push_back(
      {.time = thread.samples.empty() ? nanoseconds(0) : thread.samples.back().time,
       .weight = time.count(),
       .stack = AddStack(StackIndex::kNone, AddNote(kNotes[Raw(reason)])),
       .quality = Profile::Sample::Quality::kNoStack,
       .cpu_time = cpu_time});
}

FrameIndex Recording::AddNamelessFrame(const SampledFrame& frame,
                                       const NamelessCode::Place& place) {
  std::string name(kNamelessPrefix);
  if (place.entry) name.append(" ").append(ToHex(place.entry->value()));
  const FunctionIndex function = AddFunction(SourceFunction{name + ')'}, Tier::kJit);
  const auto index = static_cast<FrameIndex>(profile().frames.size());
  profile().frames.push_back(
      {.function = function, .tier = Tier::kJit, .provenance = frame.provenance});
  nameless_frames_.emplace_back(index, frame.region);
  return index;
}

std::optional<LocationDescription> Recording::Describe(const SampledFrame& frame) const {
  return describe_chained_ && IsPlaceId(frame.region)
             ? describe_chained_(frame.region)
             : code_->Describe({frame.region, frame.offset});
}

// Native code is kept when it is named, since only its symbols say where a function begins.
void Recording::KeepCodeOf(const SampledFrame& leaf, FrameIndex& innermost) {
  Profile::Frame frame = profile()[innermost];
  if (!code_keeper_ || frame.code != CodeIndex::kNone || frame.tier == Tier::kNative ||
      frame.tier == Tier::kInterpreted)
    return;
  if (const auto* place = places_ != nullptr ? places_->Find(leaf.region) : nullptr) {
    code_keeper_->Keep(*place, profile().frames[Raw(innermost)], profile());
  } else {
    code_keeper_->Keep(*code_, {leaf.region, leaf.offset}, frame, profile());
    innermost = AddFrame(frame);
  }
}

void Recording::CheckKeptCode(nanoseconds up_to) {
  // After a copy is taken back, the last walk's leaf may need a new one.
  if (code_keeper_ && !code_keeper_->CheckCopies(*code_, up_to, profile())) last_walk_.clear();
}

std::vector<FrameIndex>& Recording::FramesAt(const SampledFrame& frame) {
  std::vector<FrameIndex>& frames = frames_at_[{frame.region, frame.offset, frame.provenance}];
  if (!frames.empty() && !IsLostName(frame, frames, profile())) return frames;
  if (const auto* place = places_ != nullptr ? places_->Find(frame.region) : nullptr) {
    frames = {AddNamelessFrame(frame, *place)};
  } else if (const std::shared_ptr<const Image> image = modules_->Find(frame.region)) {
    if (image->IsOwnWork(frame.offset)) {
      own_work_note_ = AddNote(kOwnWorkNote);
      return frames = {*own_work_note_};
    }
    const LoadedImage& loaded = image->loaded();
    const FunctionIndex function = AddFunction({.name = std::string(FileName(loaded.path)),
                                                .kind = Profile::Function::Kind::kUnnamedNative,
                                                .module = AddModule({.path = loaded.path,
                                                                     .build_id = loaded.build_id,
                                                                     .file = image,
                                                                     .mapping = loaded.code,
                                                                     .bias = loaded.bias})});
    frames = {AddFrame({.function = function,
                        .address = image->FileAddress(frame.offset),
                        .provenance = frame.provenance})};
  } else if (const std::string_view expression = FailedExpression(frame.region);
             !expression.empty()) {
    frames = {AddNote(std::string(expression) + " failed")};
  } else if (const auto description = Describe(frame)) {
    frames = AddFrames(description->frames, description->tier, frame.provenance);
  } else {
    frames = {AddNote(IsPlaceId(frame.region) ? "name lost" : "unknown", frame.provenance)};
  }
  return frames;
}

}  // namespace vmp::internal
