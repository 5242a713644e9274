#pragma once

#include "vm_profiler/profile/profile_builder.h"

namespace vmp::internal {

// Builds the profile of a file, within limits that keep a small file from taking all memory or
// making a sum overflow. Its methods throw BadProfile.
class FileBuilder : public ProfileBuilder {
 public:
  // Adds frames to a stack, root first.
  StackIndex Push(StackIndex caller, std::span<const FrameIndex> frames);
  // Returns `amount` times `scale`, and counts that towards the file's total.
  int64_t Weigh(int64_t amount, int64_t scale = 1);

  // Sets a sample's quality from the notes in its stack, for a file that has nothing better.
  void JudgeByNotes(Profile::Sample& sample) const;

  // For weights that are not time. Takes them from ones to intervals.
  void CountIn(std::string unit);

 private:
  int64_t total_weight_ = 0;
  uint64_t frames_pushed_ = 0;
};

// Whether it is the name of one of our notes, such as "[gap]". Other tools put other things in
// brackets.
bool IsNameOfNote(std::string_view name);

// The tier for which ToString gives this name, if any.
std::optional<Tier> TierNamed(std::string_view name);

}  // namespace vmp::internal
