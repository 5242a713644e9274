// A place is a function of a frame chain, at one position. Everything here is async-signal-safe,
// except where noted.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "codemap/code_map.h"

namespace vmp::internal {

// A place's id is a hash of its function, its position and its identity, so that no table has to
// hand ids out. Samples keep it as they would a region's. No code map counts this far, and the ids
// of nameless code begin higher still.
inline constexpr uint64_t kFirstPlaceId = uint64_t{1} << 62;
constexpr RegionId PlaceIdFrom(uint64_t hash) { return RegionId{kFirstPlaceId | hash >> 2}; }
constexpr bool IsPlaceId(RegionId id) { return Raw(id) >> 62 == 1; }

// It has a fixed size, since a signal handler writes it.
struct PlaceDescription {
  static constexpr size_t kLongestName = 200;

  // Without the part of `text` that is unused.
  size_t used_size() const { return offsetof(PlaceDescription, text) + name_size + file_size; }
  // The sizes need not be trusted.
  std::string_view name() const { return {text.data(), std::min<size_t>(name_size, text.size())}; }
  std::string_view file() const {
    return {name().end(), std::min<size_t>(file_size, text.size() - name().size())};
  }
  // This allocates.
  LocationDescription Expand() const {
    return {Tier::kInterpreted, {{{std::string(name()), std::string(file()), first_line}, {line}}}};
  }

  uint32_t first_line;
  uint32_t line;
  uint16_t name_size;
  uint16_t file_size;
  std::array<char, 500> text;  // The name, and then the file.
};

// Keeps descriptions for a reader of chains.
class PlaceStore {
 public:
  // Returns room to describe the place in, or null if there is no need or no room.
  virtual PlaceDescription* BeginIfNew(RegionId place) = 0;
  // Follows each BeginIfNew that gave room. `is_whole` is false if the place could not be read.
  virtual void End(RegionId place, PlaceDescription& description, bool is_whole) = 0;

 protected:
  ~PlaceStore() = default;
};

}  // namespace vmp::internal
