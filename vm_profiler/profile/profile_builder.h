#pragma once

#include <map>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include "vm_profiler/profile.h"

namespace vmp::internal {

// Adds to a profile's tables, keeping one entry for each distinct thing.
class ProfileBuilder {
 public:
  Profile& profile() { return profile_; }

  FunctionIndex AddFunction(const Profile::Function& function);
  FrameIndex AddFrame(const Profile::Frame& frame);
  // A frame named "[`text`]".
  FrameIndex AddNote(std::string_view text);
  StackIndex AddStack(StackIndex caller, FrameIndex frame);

 private:
  Profile profile_;
  std::map<Profile::Function, FunctionIndex> functions_;
  std::map<std::tuple<FunctionIndex, uint32_t, uint32_t, Tier, bool>, FrameIndex> frames_;
  std::unordered_map<uint64_t, StackIndex> stacks_;
};

}  // namespace vmp::internal
