#include "vm_profiler/profile/recording.h"

namespace vmp::internal {

StackIndex Recording::AddWalk(std::span<const SampledFrame> frames, WalkEnd end) {
  if (std::exchange(last_end_, end) != end) last_walk_.clear();
  size_t shared = 0;
  while (shared < std::min(frames.size(), last_walk_.size()) &&
         last_walk_[shared].first == frames[frames.size() - 1 - shared])
    ++shared;
  last_walk_.resize(shared);

  StackIndex stack = shared > 0 ? last_walk_.back().second : StackIndex::kNone;
  if (shared == 0 && end != WalkEnd::kRoot) stack = AddStack(stack, AddNote(ToString(end)));
  for (size_t i = frames.size() - shared; i-- > 0;) {
    stack = AddStack(stack, FramesAt(frames[i]));
    if (frames[i].link == Frame::Link::kGap) stack = AddStack(stack, AddNote("gap"));
    if (frames[i].link == Frame::Link::kGuessed) stack = AddStack(stack, AddNote("guessed"));
    last_walk_.emplace_back(frames[i], stack);
  }
  return stack;
}

const std::vector<FrameIndex>& Recording::FramesAt(const SampledFrame& frame) {
  std::vector<FrameIndex>& frames = frames_at_[{Raw(frame.region), Raw(frame.offset)}];
  if (!frames.empty()) return frames;
  if (const std::shared_ptr<const Module> module = modules_->Find(frame.region)) {
    const FunctionIndex function = AddFunction(
        {.name = std::string(FileName(module->path)),
         .kind = Profile::Function::Kind::kUnnamedNative,
         .module = AddModule({module->path, module->build_id, {module, &module->file}})});
    frames = {AddFrame({.function = function, .address = module->FileAddress(frame.offset)})};
  } else if (const auto description = code_->Describe({frame.region, frame.offset})) {
    frames = AddFrames(description->frames, description->tier);
  } else {
    frames = {AddNote("unknown")};
  }
  return frames;
}

}  // namespace vmp::internal
