#include "vm_profiler/cli/recorder.h"

#include <algorithm>

namespace vmp::cli {

void Recorder::Add(internal::Continuity continuity, Profile part) {
  for (Profile::Module& module : part.modules) {
    std::shared_ptr<const internal::Image>& file = files_[internal::KeyOf(module)];
    if (file == nullptr || file->file().size() == 0 || !file->file().IsIntact()) file = module.file;
    module.file = file;
  }
  std::erase_if(part.threads, [](const Profile::Thread& thread) {
    return thread.samples.empty() && thread.markers.empty() && thread.allocations.empty() &&
           thread.failure.empty() && thread.counts.interrupts == 0;
  });
  if (part.process_id == first_process_) internal::CopySettings(part, settings_);
  settings_.start_time = part.start_time;

  internal::ProfileMerger& window = windows_[part.process_id];
  if (continuity == internal::Continuity::kNewProgram)
    window.builder().FreeAll(window.builder().profile().duration);
  window.Add(part);
}

std::vector<Profile> Recorder::TakeWindow(const std::function<bool(internal::ProcessId)>& goes_on) {
  settings_.process_id = first_process_;
  if (!windows_.contains(first_process_)) windows_[first_process_].Add(settings_);
  std::vector<Profile> profiles;
  for (auto& [id, window] : std::exchange(windows_, {})) {
    Profile profile = std::move(window).Finish();
    if (goes_on(internal::ProcessId{id}))
      internal::CarryOverLiveBlocks(profile, windows_[id].builder());
    if (id == first_process_ || !profile.threads.empty()) profiles.push_back(std::move(profile));
  }
  std::ranges::stable_partition(
      profiles, [this](const Profile& profile) { return profile.process_id != first_process_; });
  return profiles;
}

}  // namespace vmp::cli
