#pragma once

#include <random>

#include "vm_profiler/outside/process_table.h"

namespace vmp::internal {

// Samples threads by stopping each for a moment, and walking its stack in place. That serves the
// wall clock, systems without perf events, stacks that no copy holds, and VMs with no agent. A
// thread that is asleep is read without a stop where that is enough.
//
// One and the same thread must call it, and must pass on what waitid reports.
class StopSampler {
 public:
  StopSampler(const Plan& plan, ProcessTable& processes) : plan_(plan), processes_(processes) {}

  // Asks the threads to stop if a round is due, and calls `collect_stops` after each so that none
  // waits for long. Returns when to call again, or nothing if no thread needs it.
  std::optional<nanoseconds> Tick(const std::function<void()>& collect_stops);
  // Call one of these for each thread that was asked. The first needs the thread to stay stopped.
  void OnStopped(ThreadId id);
  void OnEnded(ThreadId thread) { requested_.erase(thread); }
  bool awaits_stops() const { return !requested_.empty(); }

 private:
  bool IsDue(const FollowedProcess& process, const FollowedThread& thread, nanoseconds now) const;
  std::vector<std::pair<ProcessId, ThreadId>> ListDue(nanoseconds now) const;
  void Visit(FollowedProcess& process, FollowedThread& thread);
  bool TrySampleAsleep(FollowedProcess& process, FollowedThread& thread, SchedulerCounts counts);
  void Request(FollowedProcess& process, FollowedThread& thread);
  WalkedStack Walk(FollowedProcess& process, FollowedThread& thread, const Registers& registers,
                   Address thread_pointer);
  void AddSample(FollowedProcess& process, FollowedThread& thread, Profile::Sample sample,
                 SchedulerCounts counts);

  const Plan& plan_;
  ProcessTable& processes_;
  std::map<ThreadId, ProcessId> requested_;
  nanoseconds next_round_at_{};
  bool had_work_ = false;
  bool must_collect_first_ = false;  // The last request failed for that reason alone.
  std::minstd_rand random_{static_cast<uint32_t>(MonotonicTime().count())};
};

}  // namespace vmp::internal
