#include "vm_profiler/profile.h"

#include <algorithm>

#include "vm_profiler/base/own_work.h"
#include "vm_profiler/profile/profile_merger.h"

namespace vmp {

std::vector<FrameIndex> Profile::FramesOf(StackIndex stack) const {
  std::vector<FrameIndex> path;
  for (; stack != StackIndex::kNone; stack = (*this)[stack].caller) {
    path.push_back((*this)[stack].frame);
  }
  std::ranges::reverse(path);
  return path;
}

Profile CutToLabel(const Profile& profile, std::string_view key, std::string_view value) {
  const hook_support::ScopedOwnWork own_work;
  internal::ProfileMerger merger;
  merger.Add(profile, {.label = {{key, value}}});
  return std::move(merger).Finish();
}

Profile NameNativeCode(const Profile& profile) {
  const hook_support::ScopedOwnWork own_work;
  internal::ProfileMerger merger;
  internal::Symbolizers symbolizers;
  merger.Add(profile, {.symbolizers = &symbolizers});
  return std::move(merger).Finish();
}

}  // namespace vmp
