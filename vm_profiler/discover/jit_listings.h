#pragma once

#include "codemap/code_map.h"
#include "vm_profiler/discover/ambiguous_regions.h"
#include "vm_profiler/discover/listing.h"
#include "vm_profiler/os/jit_files.h"
#include "vm_profiler/target/target.h"

namespace vmp::internal {

// A process that another descends from by forks alone, and so got its code from.
struct Ancestor {
  ProcessId own_id{};  // As it knew itself.
  // How far its listings had got at the fork.
  nanoseconds forked_at{};
  uint64_t perf_map_size = 0;
  nanoseconds began_at{};  // As in ListingScope.
};

// Keeps a code map in step with a target's jitdump or, failing that, its perf map. Rules are
// inferred from the code. One thread at a time.
class JitListings {
 public:
  // A JIT that lists code faster than this reads it must not keep the collector from the samples.
  static constexpr nanoseconds kLongestRefresh = std::chrono::milliseconds(200);

  JitListings(const Target& target, CodeMap& map) : target_(target), map_(map) {}

  // Reads what has been listed since the last call, and returns whether there was any. Looking for
  // a jitdump takes a pass over all mappings, so that is done only if a walk `met_unknown_code`.
  bool Refresh(bool met_unknown_code);
  // The regions that newer code has replaced.
  const AmbiguousRegions& ambiguous_regions() const { return ambiguous_; }
  // Returns the regions that have taken the place of others since the last call. Whoever walks a
  // sample only after a refresh finds these, even if the sample is from before they came.
  AmbiguousRegions TakeSuccessors() { return std::exchange(successors_, {}); }
  // Reads what an ancestor had listed by the time of the fork. Call it before the first refresh.
  void Inherit(const Ancestor& ancestor);

 private:
  std::string FindJitdump(const ListingScope& scope) const;
  void Add(ListedCode code);

  const Target& target_;
  CodeMap& map_;
  GrowingFile perf_map_;
  GrowingFile jitdump_;
  JitdumpParser jitdump_parser_;
  AmbiguousRegions ambiguous_;
  AmbiguousRegions successors_;
  nanoseconds search_again_at_{};
  nanoseconds time_between_searches_{};
};

}  // namespace vmp::internal
