#pragma once

#include <map>

#include "vm_profiler/session/session.h"

namespace vmp::internal {

// Runs one session at a time, for any number of calling threads, and keeps what outlasts a session:
// the counters' levels and the scripts' sources. profiler.h describes the methods. No signal
// handler may call them.
//
// Invariant: `control_mutex_` is held around a session's slow methods, and `mutex_` around its
// quick ones. `session_` changes only with both held. Markers and counters take only `mutex_`, and
// so never wait for a snapshot to parse a file. The loader is asked before either is taken.
class CurrentSession {
 public:
  CurrentSession(Discovery& discovery, SampleSource& source)
      : discovery_(discovery), source_(source) {}

  Status Start(const ProfilerOptions& options);
  Status SetPaused(bool paused);
  Result<Profile> TakeWindow(bool stop);
  // With no options, sampling stops.
  Status SampleAllocations(const std::optional<AllocationOptions>& options);

  // A hint that takes no lock, so that a marker costs nothing while no profile is running.
  bool is_recording() const { return is_recording_.load(std::memory_order_relaxed); }
  void AddMarker(const ThreadIdentity& thread, const Marker& marker, Address caller);
  void SetCounter(std::string_view name, int64_t value, CounterUnit unit);
  void SetScriptSource(std::string_view file, std::string_view text);

 private:
  struct Level {
    int64_t value;
    CounterUnit unit;
  };

  void OnResumed();
  Profile Deliver();
  void AddScriptSources(Profile& profile);
  void RepairChild();

  Discovery& discovery_;
  SampleSource& source_;
  std::unique_ptr<Session> session_;  // Null unless a profile is running.
  std::atomic<bool> is_recording_{false};
  std::atomic<bool> is_starting_{false};  // Keeps a second Start out while no mutex is held.

  // `control_mutex_` guards these. They keep what a snapshot or a stop had no memory to hand over,
  // for when it is tried again.
  std::unique_ptr<Session> stopped_;
  std::list<Profile> undelivered_;
  ProfilerOptions options_;  // Of the latest session.

  // These have a mutex of their own, so that a fork amid a marker does not cost the child them.
  std::map<std::string, Level> levels_;
  std::map<std::string, std::shared_ptr<const std::string>> script_sources_;
  QuickMutex maps_mutex_{LockRank::kLevelsAndSources, [this](bool was_held) {
                           if (!was_held) return;
                           Abandon(levels_);
                           Abandon(script_sources_);
                         }};

  SlowWorkMutex control_mutex_{LockRank::kProfilerControl};
  QuickMutex mutex_{LockRank::kProfiler, [this](bool /*was_held*/) { RepairChild(); }};
};

}  // namespace vmp::internal
