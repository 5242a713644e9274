#pragma once

#include <map>

#include "codemap/code_map.h"
#include "vm_profiler/discover/nameless_code.h"
#include "vm_profiler/profile.h"

namespace vmp::internal {

// A function that is larger is kept only in pieces, each of which begins at a sample.
inline constexpr size_t kLargestKeptFunction = size_t{1} << 20;
// How much is kept after a sample, where the end of its function is not known.
inline constexpr size_t kKeptAfterSample = 128;

// Copies generated code into a profile, the first time that a sample is in it. One thread at a
// time.
class CodeKeeper {
 public:
  explicit CodeKeeper(const MemoryReader& process) : process_(&process) {}

  // Each points the frame at its instruction, or else adds a warning to the profile.
  void Keep(const CodeMap& map, CodeLocation location, Profile::Frame& frame, Profile& profile);
  void Keep(const NamelessCode::Place& place, Profile::Frame& frame, Profile& profile);

 private:
  using Key = std::pair<RegionId, Address>;

  // Makes the copy that has the key at least as long as the range.
  CodeIndex Copy(Key key, AddressRange range, Profile& profile);
  void KeepPiece(Key key, Address sample, Profile::Frame& frame, Profile& profile);

  const MemoryReader* process_;
  // A whole region has no address in its key, since it may move. Nameless code has no region.
  std::map<Key, CodeIndex> kept_;
};

}  // namespace vmp::internal
