#pragma once

#include <optional>
#include <string_view>

#include "vm_profiler/native/symbolizer.h"
#include "vm_profiler/profile/profile_builder.h"

namespace vmp::internal {

// By a module's path and build id.
using Symbolizers = std::map<std::pair<std::string, std::vector<uint8_t>>, Symbolizer>;

// Copies all or part of some profiles, given in order of time, into a new one.
class ProfileMerger {
 public:
  struct Options {
    // Leaves out what happened before, but for blocks that stayed live. Only the first profile may
    // start earlier.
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

// Begins the profile that follows `ended` with the blocks that are still live.
void CarryOverLiveBlocks(const Profile& ended, ProfileBuilder& next);

}  // namespace vmp::internal
