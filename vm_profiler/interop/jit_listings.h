#pragma once

#include <atomic>
#include <map>

#include "codemap/code_map.h"
#include "vm_profiler/interop/listing.h"
#include "vm_profiler/platform/jit_files.h"

namespace vmp::internal {

// Regions that a walk may have taken other code for, each since some monotonic time.
using MistakableRegions = std::map<RegionId, std::chrono::nanoseconds>;

// Keeps a code map in step with the process's jitdump or, failing that, its perf map. Rules are
// inferred. One thread at a time.
class JitListings {
 public:
  explicit JitListings(CodeMap& map) : map_(map) {}

  // Adds the regions that new code has replaced to `mistakable`.
  void Refresh(MistakableRegions& mistakable);

  // For a walk that has met code in no region. Returns whether an early Refresh may help.
  // Async-signal-safe.
  static bool NoteUnknownCode() { return wants_to_hear_.exchange(false); }

 private:
  bool ReadFiles(bool met_unknown_code, MistakableRegions& mistakable);
  void Add(ListedCode code, MistakableRegions& mistakable);

  static inline constinit std::atomic<bool> wants_to_hear_{false};

  CodeMap& map_;
  GrowingFile perf_map_;
  GrowingFile jitdump_;
  JitdumpParser jitdump_parser_;
  bool is_listening_ = false;
  std::chrono::nanoseconds listen_again_at_{};
  std::chrono::nanoseconds search_again_at_{};
  std::chrono::nanoseconds time_between_searches_{};
};

// Whether the process's perf map is the one that StartPerfMap writes. Any thread.
bool IsPerfMapOurs();

}  // namespace vmp::internal
