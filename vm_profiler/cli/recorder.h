#pragma once

#include <map>
#include <vector>

#include "vm_profiler/outside/continuity.h"
#include "vm_profiler/profile/profile_merger.h"

namespace vmp::cli {

// Gathers the profiles of a window by process, across each one's execs.
class Recorder {
 public:
  explicit Recorder(int64_t first_process) : first_process_(first_process) {}

  void Add(internal::Continuity continuity, Profile part);
  // Returns each process's profile, and begins the next window. The first process's comes last, and
  // is there even if it is empty. Blocks that are live stay so for the processes in `goes_on`.
  std::vector<Profile> TakeWindow(const std::function<bool(internal::ProcessId)>& goes_on);

 private:
  const int64_t first_process_;
  std::map<int64_t, internal::ProfileMerger> windows_;
  // One file for all the processes that have it. Without that, a long build would run out of
  // mappings.
  std::map<internal::ModuleKey, std::shared_ptr<const internal::Image>> files_;
  Profile settings_;  // Those of the first process's latest profile, for when it has ended.
};

}  // namespace vmp::cli
