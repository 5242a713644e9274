#pragma once

#include <deque>
#include <map>

#include "codemap/code_map.h"
#include "vm_profiler/discover/nameless_code.h"
#include "vm_profiler/profile.h"

namespace vmp::internal {

// A function that is larger is kept only in pieces, each of which begins at a sample.
inline constexpr size_t kLargestKeptFunction = size_t{1} << 20;
// How much is kept after a sample, where the end of its function is not known.
inline constexpr size_t kKeptAfterSample = 128;

// Copies generated code into a profile, the first time that a sample is in it. That is some time
// after the sample, so the VM may have put other code there. A region's copy must therefore be
// checked, once the code map has caught up with the time of the copy. One thread at a time.
class CodeKeeper {
 public:
  explicit CodeKeeper(const MemoryReader& process) : process_(&process) {}

  // Each points the frame at its instruction, or else adds a warning to the profile.
  void Keep(const CodeMap& map, CodeLocation location, Profile::Frame& frame, Profile& profile);
  void Keep(const NamelessCode::Place& place, Profile::Frame& frame, Profile& profile);

  // Takes back each copy whose region had died or moved when it was made, and adds a warning. `map`
  // must have all the changes from before the monotonic time `up_to`. Later copies have to wait.
  // Returns false if it took one back.
  bool CheckCopies(const CodeMap& map, nanoseconds up_to, Profile& profile);
  // Takes back those that still wait.
  void DropUncheckedCopies(Profile& profile);

 private:
  using Key = std::pair<RegionId, Address>;
  struct Unchecked {
    Key key;
    AddressRange region;
    size_t older_frames;  // How many frames the profile had. Only later ones can use the copy.
    CodeIndex code = CodeIndex::kNone;
    nanoseconds copied_at{};
  };

  // Makes the copy that has the key at least as long as the range.
  CodeIndex Copy(Key key, AddressRange range, Profile& profile);
  void KeepPiece(Key key, Address sample, Profile::Frame& frame, Profile& profile);
  void TakeBack(const Unchecked& copy, Profile& profile);

  const MemoryReader* process_;
  // A whole region has no address in its key, since it may move. Nameless code has no region.
  std::map<Key, CodeIndex> kept_;
  std::deque<Unchecked> unchecked_;  // Oldest first.
};

}  // namespace vmp::internal
