#pragma once

#include <atomic>
#include <boost/container/static_vector.hpp>

#include "codemap/internal/epochs.h"
#include "vm_profiler/discover/jit_listings.h"
#include "vm_profiler/discover/module_table.h"

namespace vmp::internal {

// Fills a code map with the code of a target that no VM registered: its native images, and what its
// JITs list for perf. It outlasts any one profile, so each file is read only once.
//
// Any thread may call it. It parses files only under a SlowWorkMutex, so markers, counters, thread
// starts and `fork` never wait for that.
class Discovery {
 public:
  Discovery(Target& target, CodeMap& map);

  Target& target() const { return target_; }
  CodeMap& map() const { return map_; }
  ModuleTable& modules() { return modules_; }

  // What the target had loaded at some time. Only a sample from before then can be walked by it.
  struct Look {
    nanoseconds time{};
    Epoch oldest_pinned = Epoch::kFirst;  // No sample that is yet to be queued is older.
    std::optional<ImageList> images;      // None if they have not changed.
    bool ran_out_of_memory = false;
  };
  // This may wait for the dynamic loader, whose holder may be calling us. So hold no lock.
  Look TakeLook();

  // Catches up with the target. Returns the regions that samples from before the look may have
  // named by mistake.
  AmbiguousRegions Refresh(std::optional<ImageList> images, bool read_listings);

  // For a walk that has met code in no region. Returns whether an early Refresh may find that code
  // in a listing. Async-signal-safe.
  bool NoteUnknownCode() { return awaits_unknown_code_.exchange(false); }

 private:
  void RefreshListings();
  void RepairChild();

  Target& target_;
  CodeMap& map_;
  ModuleTable modules_;

  // Set by a refresh, and cleared by the first walk after it that meets unknown code.
  std::atomic<bool> awaits_unknown_code_{false};

  // `listings_mutex_` guards these.
  std::unique_ptr<JitListings> listings_;  // Null until they are first read.
  bool was_awaiting_ = false;
  nanoseconds await_again_at_{};
  // The processes that this one was forked from while they were reading their listings.
  boost::container::static_vector<Ancestor, 8> ancestors_;
  ProcessId reading_process_{};  // Zero until the listings are first read.
  // Keeps the parent's where a leak checker can still reach them.
  const JitListings* abandoned_listings_ = nullptr;
  SlowWorkMutex listings_mutex_;
};

}  // namespace vmp::internal
