#include "vm_profiler/profile/stack_views.h"

#include <algorithm>
#include <utility>

#include "vm_profiler/profile/profile_builder.h"

namespace vmp::internal {
namespace {

using Kind = Profile::Function::Kind;

// Builds a profile's new stacks, with one entry for each distinct stack.
class NewStacks {
 public:
  explicit NewStacks(Profile& profile)
      : old(std::exchange(profile.stacks, {})), profile_(profile) {}

  // An inlined frame that has lost its outermost function is made to stand on what is left.
  StackIndex Push(StackIndex caller, FrameIndex index) {
    Profile::Frame frame = profile_[index];
    if (frame.inline_depth > 0 && caller == StackIndex::kNone) {
      frame.inline_depth = 0;
      frame.inlined_into = {};
    } else if (frame.inline_depth > 0) {
      const Profile::Frame& below = profile_[profile_[caller].frame];
      frame.inline_depth = below.inline_depth + 1;
      frame.inlined_into = below.inline_depth > 0 ? below.inlined_into : below.function;
    }
    if (frame != profile_[index]) index = AddFrame(frame);
    return stacks_.Intern({caller, index}, profile_.stacks);
  }

  FrameIndex AddFrame(const Profile::Frame& frame) {
    const auto [entry, is_new] =
        added_frames_.try_emplace(frame, static_cast<FrameIndex>(profile_.frames.size()));
    if (is_new) profile_.frames.push_back(frame);
    return entry->second;
  }

  const std::vector<Profile::Stack> old;

 private:
  Profile& profile_;
  StackTable stacks_;
  std::map<Profile::Frame, FrameIndex> added_frames_;
};

// Most notes mark a place where script frames may be missing, and so must stay.
bool IsShownAmongScripts(const Profile::Function& function, bool is_root) {
  return function.kind == Kind::kScript ||
         (function.kind == Kind::kNote && (is_root || !IsNote(function, kKernelNote)));
}

StackIndex Mapped(const StackMap& map, StackIndex stack) {
  return stack == StackIndex::kNone ? stack : map[Raw(stack)];
}

}  // namespace

StackMap KeepScriptFrames(Profile& profile) {
  NewStacks stacks(profile);
  StackMap map;
  for (const auto [caller, frame] : stacks.old) {
    const StackIndex below = Mapped(map, caller);
    const bool is_shown =
        IsShownAmongScripts(profile[profile[frame].function], caller == StackIndex::kNone);
    map.push_back(is_shown ? stacks.Push(below, frame) : below);
  }

  const auto note = static_cast<FunctionIndex>(profile.functions.size());
  profile.functions.push_back(
      {.name = std::string("[").append(kNoScriptNote).append("]"), .kind = Kind::kNote});
  std::ranges::replace(map, StackIndex::kNone,
                       stacks.Push(StackIndex::kNone, stacks.AddFrame({.function = note})));
  return map;
}

StackMap KeepCallsOf(const std::vector<bool>& is_focus, Profile& profile) {
  NewStacks stacks(profile);
  StackMap map;
  for (const auto [caller, frame] : stacks.old) {
    const StackIndex below = Mapped(map, caller);
    const bool is_within = below != StackIndex::kNone || is_focus[Raw(profile[frame].function)];
    map.push_back(is_within ? stacks.Push(below, frame) : StackIndex::kNone);
  }
  return map;
}

bool HasScriptFrames(const Profile& profile) {
  return std::ranges::count(profile.functions, Kind::kScript, &Profile::Function::kind) > 0;
}

}  // namespace vmp::internal
