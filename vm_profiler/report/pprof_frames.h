#pragma once

#include "vm_profiler/report/file_builder.h"
#include "vm_profiler/report/pprof_message.h"

namespace vmp::internal {

// Turns the locations of a pprof file into frames. Its methods throw BadProfile or
// protozero::exception.
class PprofFrames {
 public:
  // Both must outlast this. Add any kept code to the builder's profile before asking for a stack.
  PprofFrames(const PprofMessage& file, FileBuilder& builder);

  std::string_view String(uint64_t index) const;

  // A file that lacks our fields may still give the tier of each sample's leaf, in a label. Pass
  // all of those before asking for any stack, since they also tell stubs from scripts.
  void NoteLeaf(uint64_t location, Tier tier);
  // `locations` is leaf first.
  StackIndex StackOf(std::span<const uint64_t> locations, std::optional<Tier> tier_of_leaf);

 private:
  using ById = std::unordered_map<uint64_t, PprofMessage>;

  void ReadMappings(const PprofMessage& file);
  const std::vector<FrameIndex>& FramesAt(uint64_t id, std::optional<Tier> tier);
  std::vector<FrameIndex> ReadLocation(const PprofMessage& location, std::optional<Tier> tier);
  Tier GuessTier(const PprofMessage& location, uint64_t function) const;
  FunctionIndex ReadFunction(uint64_t id, Tier tier, ModuleIndex module);
  FunctionIndex NameByAddress(ModuleIndex module, uint64_t address);

  FileBuilder& builder_;
  const std::vector<std::string_view> strings_;
  ById locations_;
  ById functions_;
  std::unordered_map<uint64_t, ModuleIndex> modules_;
  std::unordered_map<uint64_t, Tier> tiers_of_leaves_;  // By function.
  std::map<std::pair<uint64_t, std::optional<Tier>>, std::vector<FrameIndex>> frames_;
};

// The enumerator that has a value from a file, if the value is no higher than `last`.
template <typename Enum>
std::optional<Enum> AsEnumerator(std::optional<uint64_t> value, Enum last) {
  if (!value || *value > Raw(last)) return std::nullopt;
  return static_cast<Enum>(*value);
}

}  // namespace vmp::internal
