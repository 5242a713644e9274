#pragma once

#include <map>
#include <string_view>
#include <unordered_map>

#include "vm_profiler/profile.h"

namespace vmp::internal {

// Adds to a profile's tables, keeping one entry for each distinct thing.
class ProfileBuilder {
 public:
  Profile& profile() { return profile_; }

  ModuleIndex AddModule(const Profile::Module& module);
  FunctionIndex AddFunction(const Profile::Function& function);
  FrameIndex AddFrame(const Profile::Frame& frame);
  // The frames of one place in the code, outermost first, with the rest inlined into that.
  std::vector<FrameIndex> AddFrames(std::span<const SourceFrame> frames, Tier tier,
                                    ModuleIndex module = ModuleIndex::kNone, uint64_t address = 0);
  // A frame named "[`text`]".
  FrameIndex AddNote(std::string_view text);
  StackIndex AddStack(StackIndex caller, FrameIndex frame);
  StackIndex AddStack(StackIndex caller, std::span<const FrameIndex> frames);
  LabelSetIndex AddLabelSet(const Profile::LabelSet& labels);
  TypeIndex AddType(const std::string& name);
  // Good until the next call. With no name, the thread keeps the one that it has.
  Profile::Thread& AddThread(ThreadId id, uint64_t serial, std::optional<std::string_view> name);

  // For one of this profile's threads. A block that is here already, and live, is only updated.
  void AddAllocation(Profile::Thread& thread, const Profile::Allocation& allocation);
  void AddFree(Profile::Free free);
  void FreeAll(std::chrono::nanoseconds time);

 private:
  Profile profile_;
  std::map<std::pair<std::string, std::vector<uint8_t>>, ModuleIndex> modules_;
  std::map<Profile::Function, FunctionIndex> functions_;
  std::map<Profile::Frame, FrameIndex> frames_;
  std::unordered_map<uint64_t, StackIndex> stacks_;
  std::map<Profile::LabelSet, LabelSetIndex> label_sets_ = {{{}, LabelSetIndex::kEmpty}};
  std::map<std::pair<ThreadId, uint64_t>, size_t> threads_;
  std::map<std::string, TypeIndex> types_;
  struct Place {
    size_t thread, allocation;
  };
  std::unordered_map<AllocationId, Place> live_;
};

}  // namespace vmp::internal
