#pragma once

#include <optional>
#include <string_view>

#include "vm_profiler/images/symbols.h"
#include "vm_profiler/profile/profile_builder.h"

namespace vmp::internal {

using Symbolizers = std::map<ModuleKey, std::unique_ptr<Symbols>>;

// Copies all or part of some profiles, given in order of time, into a new one.
class ProfileMerger {
 public:
  struct Options {
    // Leaves out what happened before this time, except for blocks that stayed live. Only the first
    // profile may start earlier.
    std::optional<std::chrono::system_clock::time_point> since;
    // Leaves out events without this key and value.
    std::optional<std::pair<std::string_view, std::string_view>> label;
    // With these, native code is named.
    Symbolizers* symbolizers = nullptr;
  };

  void Add(const Profile& profile, const Options& options);
  void Add(const Profile& profile) { Add(profile, {}); }

  ProfileBuilder& builder() { return builder_; }
  Profile Finish() && { return std::move(builder_.profile()); }

 private:
  ProfileBuilder builder_;
  bool empty_ = true;
};

// Copies the program, the clock and the like.
void CopySettings(const Profile& from, Profile& to);

// Makes one profile of several, each of which is of one process. There must be at least one, and
// the result takes its program and settings from the last.
Profile JoinProcesses(std::vector<Profile> processes);
// What the outputs call a process, such as "node (pid 12)".
std::string ProcessLabel(std::string_view program, int64_t process_id);

// Names the native code of several profiles, and reads each file only once.
void NameNativeCode(std::span<Profile> profiles, Symbolizers& symbolizers);

// Begins the profile that follows `ended` with the blocks that are still live.
void CarryOverLiveBlocks(const Profile& ended, ProfileBuilder& next);

}  // namespace vmp::internal
