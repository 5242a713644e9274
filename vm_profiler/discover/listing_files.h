#pragma once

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

// Finds a target's jitdump and perf map, and reads both as they grow: a JIT that writes both may
// buffer the one and flush the other. One thread at a time.
class ListingFiles {
 public:
  // A JIT that lists code faster than this reads it must not keep its reader from the samples.
  static constexpr nanoseconds kLongestRead = std::chrono::milliseconds(200);

  ListingFiles(const Target& target, std::function<void(ListedCode)> take)
      : target_(target), take_(std::move(take)) {}

  // Passes on what has been listed since the last call, and returns whether there was any. Looking
  // for a jitdump takes a pass over all mappings, so that is done only if it `may_have_jitdump`.
  bool Read(bool may_have_jitdump);
  // Passes on what an ancestor had listed by the time of the fork. Call it before the first read.
  void Inherit(const Ancestor& ancestor);
  bool has_jitdump() const { return !jitdump_.path().empty(); }

 private:
  GrowingFile FindJitdump(const ListingScope& scope) const;
  bool ReadJitdump(const ListingScope& scope, nanoseconds deadline);
  bool ReadPerfMap(const ListingScope& scope, nanoseconds deadline);

  const Target& target_;
  const std::function<void(ListedCode)> take_;
  GrowingFile perf_map_;
  GrowingFile jitdump_;
  JitdumpParser jitdump_parser_;
  nanoseconds search_again_at_{};
  nanoseconds time_between_searches_{};
  // A perf map has no times, so these two bound when the code in its next entry came.
  nanoseconds perf_map_was_whole_at_{};
  nanoseconds perf_map_grew_at_{};
};

}  // namespace vmp::internal
