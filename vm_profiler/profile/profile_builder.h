#pragma once

#include <map>
#include <string_view>
#include <unordered_map>

#include "vm_profiler/profile.h"
#include "vm_profiler/profile/stack_table.h"

namespace vmp::internal {

// The note that stands for time in the kernel, as a leaf or by itself.
inline constexpr std::string_view kKernelNote = "kernel";
inline constexpr std::string_view kOwnWorkNote = "vm_profiler";
inline constexpr std::string_view kUnsampledNote = "unsampled";
inline constexpr std::string_view kLostNote = "lost samples";
// The whole of a stack that had no script frame, in a view of those alone.
inline constexpr std::string_view kNoScriptNote = "no script frame";
// What the name of generated code begins with when nothing has named it.
inline constexpr std::string_view kNamelessPrefix = "(generated code";
// The label that stands for those whose records or text were gone when the sample was taken.
inline constexpr std::string_view kBadLabelKey = "[bad label]";
inline constexpr std::string_view kBadLabelValue = "freed or overwritten";

inline bool IsNote(const Profile::Function& function, std::string_view text) {
  return function.kind == Profile::Function::Kind::kNote && function.name.size() > 2 &&
         function.name.compare(1, function.name.size() - 2, text) == 0;
}

// The frame whose instruction a sample stopped at, or entered the kernel by.
FrameIndex RunningFrameOf(const Profile& profile, StackIndex stack);

// Tells one build of a module from another. With no build id, it takes the file's fingerprint.
using ModuleKey = std::tuple<std::string, std::vector<uint8_t>, uint64_t>;
ModuleKey KeyOf(const Profile::Module& module);

// Adds to a profile's tables, keeping one entry for each distinct thing.
class ProfileBuilder {
 public:
  Profile& profile() { return profile_; }
  const Profile& profile() const { return profile_; }

  ModuleIndex AddModule(const Profile::Module& module);
  FunctionIndex AddFunction(const Profile::Function& function);
  FunctionIndex AddFunction(const SourceFunction& function, Tier tier,
                            ModuleIndex module = ModuleIndex::kNone);
  FrameIndex AddFrame(const Profile::Frame& frame);
  // Adds the frames of one place in the code: the outermost, which gets the provenance, and then
  // those that were inlined into it.
  std::vector<FrameIndex> AddFrames(std::span<const SourceFrame> frames, Tier tier,
                                    Provenance provenance, ModuleIndex module = ModuleIndex::kNone,
                                    uint64_t address = 0);
  // A frame named "[`text`]".
  FrameIndex AddNote(std::string_view text, Provenance provenance = Provenance::kNone);
  StackIndex AddStack(StackIndex caller, FrameIndex frame);
  StackIndex AddStack(StackIndex caller, std::span<const FrameIndex> frames);
  LabelSetIndex AddLabelSet(const Profile::LabelSet& labels);
  CodeIndex AddCode(const Profile::Code& code);
  TypeIndex AddType(const std::string& name);
  // The reference is good until the next call. With no name, the thread keeps the one that it has.
  Profile::Thread& AddThread(ThreadId id, uint64_t serial, std::optional<std::string_view> name);

  // For one of this profile's threads. A block that is here already, and live, is only updated.
  void AddAllocation(Profile::Thread& thread, const Profile::Allocation& allocation);
  void AddFree(Profile::Free free);
  void FreeAll(std::chrono::nanoseconds time);

 private:
  Profile profile_;
  std::map<ModuleKey, ModuleIndex> modules_;
  std::map<Profile::Function, FunctionIndex> functions_;
  std::map<Profile::Frame, FrameIndex> frames_;
  StackTable stacks_;
  std::map<Profile::LabelSet, LabelSetIndex> label_sets_ = {{{}, LabelSetIndex::kEmpty}};
  std::map<std::pair<ThreadId, uint64_t>, size_t> threads_;
  std::map<std::string, TypeIndex> types_;
  std::map<Profile::Code, CodeIndex> code_;
  struct Place {
    size_t thread, allocation;
  };
  std::unordered_map<AllocationId, Place> live_;
};

}  // namespace vmp::internal
