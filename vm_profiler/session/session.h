#pragma once

#include "vm_profiler/session/collector.h"
#include "vm_profiler/session/process_cpu_account.h"

namespace vmp::internal {

// One profile of one process. It joins that process's code, as `discovery` finds it, with a source
// of samples, and yields a Profile for each window of time.
//
// Any thread may call it, but no signal handler. The methods are in two groups, and calls within a
// group must not overlap. Those of the first group are quick, and those of the second may parse
// files, so that a caller can keep the program's threads from waiting for the second.
class Session {
 public:
  // Checks the options and starts the collector. It is in the second group. `discovery` should be
  // up to date, and it and `source` must outlast the session.
  static Result<std::unique_ptr<Session>> Create(Discovery& discovery, SampleSource& source,
                                                 const ProfilerOptions& options);

  // The first group.
  //
  // Takes the source and starts to record. Call End afterwards, even if this fails.
  Status Begin();
  // Gives the source back. Nothing is recorded after this.
  void End();
  Status Resume();
  void Pause();
  bool is_recording() const { return is_recording_; }
  // Says in the current window which threads cannot be sampled. Call it before a snapshot.
  void ReportFailures() { source_.ReportFailures(); }
  void SetCounter(std::string_view name, int64_t value, CounterUnit unit);
  // These two are only for a target that is this process. With no options, sampling stops.
  Status SampleAllocations(const std::optional<AllocationOptions>& options);
  void AddMarker(const ThreadIdentity& thread, const Marker& marker, Address caller);

  // The second group. Both are as Collector::TakeWindow.
  void TakeWindow(Discovery::Look look, std::list<Profile>& window);
  void TakeLastWindow(Discovery::Look look, std::list<Profile>& window);  // After End.

  const ProfilerOptions& options() const { return options_; }

 private:
  Session(Discovery& discovery, SampleSource& source, const ProfilerOptions& options)
      : target_(discovery.target()),
        source_(source),
        options_(options),
        collector_(discovery, options) {}

  void UpdateHeapsSampled();

  const Target& target_;
  SampleSource& source_;
  const ProfilerOptions options_;
  Collector collector_;
  std::atomic<Clock> clock_{Clock::kNone};  // Both groups use it.
  ProcessCpuAccount cpu_account_;           // Likewise.
  bool is_recording_ = false;
  std::optional<AllocationOptions> allocation_options_;  // None while allocations are not sampled.
};

}  // namespace vmp::internal
