#pragma once

#include <boost/container_hash/hash.hpp>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "codemap/code_map.h"
#include "vm_profiler/native/module_table.h"
#include "vm_profiler/profile.h"

namespace vmp::internal {

// A frame as a sample keeps it.
struct SampledFrame {
  RegionId region;
  CodeOffset offset;
  Frame::Link link;
};

// A profile in the making. Generated code is described as soon as it is seen, since its names will
// not last. Native code is named in Finish, since reading symbols is slow. One thread at a time.
class Recording {
 public:
  Recording(const CodeMap& code, ModuleTable& modules) : code_(&code), modules_(&modules) {}

  // Its samples refer to this recording's stacks until Finish.
  Profile& unfinished() { return unfinished_; }

  // `frames` is leaf first.
  StackIndex AddStack(std::span<const SampledFrame> frames, WalkEnd end);
  // A stack of one note.
  StackIndex AddNote(std::string_view text);

  Profile Finish() &&;

 private:
  struct NativePlace {
    std::shared_ptr<const Module> module;
    CodeOffset offset;
  };
  // What one machine or interpreted frame turns into. A string is a note.
  using Place = std::variant<std::string, NativePlace, LocationDescription>;
  enum class PlaceIndex : uint32_t {};
  struct Node {
    StackIndex caller;
    PlaceIndex place;
  };
  class Expander;

  PlaceIndex PlaceOf(const SampledFrame& frame);
  PlaceIndex PlaceOfNote(std::string_view text);
  PlaceIndex AddPlace(Place place);
  StackIndex Push(StackIndex caller, PlaceIndex place);

  const CodeMap* code_;
  ModuleTable* modules_;
  Profile unfinished_;
  std::vector<Place> places_;
  std::vector<Node> nodes_;
  using LocationKey = std::pair<uint64_t, uint32_t>;
  std::unordered_map<LocationKey, PlaceIndex, boost::hash<LocationKey>> places_by_location_;
  std::map<std::string, PlaceIndex, std::less<>> places_by_note_;
  std::unordered_map<uint64_t, StackIndex> node_indexes_;
};

}  // namespace vmp::internal
