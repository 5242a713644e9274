#pragma once

#include "vm_profiler/outside/copy_sampler.h"

namespace vmp::internal {

// Applies reports from the kernel and the agents to the table of processes, in order of time. It
// owns the perf events that the kernel's reports come from. One thread at a time.
class Replay {
 public:
  // `perf` is null if the system has denied perf events.
  Replay(const Plan& plan, const PerfEvents* perf, ProcessTable& processes, Problems& problems);

  // Has the kernel report on a thread, and on all that it goes on to create. Returns zero or an
  // error number.
  int Watch(FollowedThread& thread, PerfEvents::Begins begins);
  // Adds the threads of a running process that are not known yet, and drops those that have ended.
  // Returns zero, or the error number of a thread that could not be watched.
  int ListThreads(FollowedProcess& process);

  // `reports` are all that there are up to that time, in order.
  void Apply(std::vector<Report> reports, nanoseconds up_to);
  void SetEnabled(bool enabled);
  bool has_lost_records() const { return counted_losses_ != 0; }

 private:
  void On(const Report& report, const ThreadSwitched& switched);
  void On(const Report& report, const std::unique_ptr<StackSampled>& sample);
  void On(const Report& report, const std::unique_ptr<CodeMapping>& mapping);
  void On(const Report& report, const ThreadStarted& started);
  void On(const Report& report, const ThreadRenamed& renamed);
  void On(const Report& report, const ThreadEnded& ended);
  void On(const Report& report, const RecordsLost& lost);
  void On(const Report& report, const RingFilled& filled);
  void On(const Report& report, const AgentSpoke& spoke);
  void AllowForLosses();
  void CountLossesUpTo(uint64_t total);
  void SignalIfNeeded(const FollowedProcess& process, FollowedThread& thread) const;

  const Plan& plan_;
  const PerfEvents* const perf_;
  ProcessTable& processes_;
  Problems& problems_;
  std::vector<PerfEvent> trackers_;
  std::optional<CopySampler> copies_;
  // The kernel tells of lost records twice: in its rings, and in each event's count. Whichever
  // total is ahead is the one that has been counted.
  uint64_t reported_losses_ = 0;
  uint64_t counted_losses_ = 0;
  // These two are of the batch that `Apply` is working through.
  uint64_t losses_before_batch_ = 0;
  bool has_read_loss_counts_ = false;
};

}  // namespace vmp::internal
