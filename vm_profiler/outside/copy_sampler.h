#pragma once

#include "vm_profiler/outside/process_table.h"

namespace vmp::internal {

// Samples threads by the copies of their stacks that the kernel makes for a perf event.
//
// The kernel copies only as much stack as there is, but a copy takes its full size in the ring. So
// copies are as large as they can be, unless the rings are short of room. Each busy thread then
// gets an event of its own, with twice the size that its stacks have needed.
class CopySampler {
 public:
  CopySampler(const Plan& plan, const PerfEvents& perf, ProcessTable& processes);

  // Samples the thread, and all that it goes on to create. Returns false, with errno set, if the
  // system refuses.
  bool Cover(FollowedThread& thread, PerfEvents::Begins begins);
  void OnThreadStarted(const FollowedThread& parent, FollowedThread& thread, nanoseconds time);
  void OnSample(FollowedProcess& process, FollowedThread& thread, const Report& report,
                const StackSampled& sample);
  void OnRecordsLost() { is_short_of_room_ = true; }
  // Call this after each batch of reports.
  void Resize();

  void SetEnabled(bool enabled) const;
  uint64_t CountLost() const;

 private:
  struct Sampler {
    PerfEvent event;
    size_t copy_size;
  };

  bool Counts(FollowedThread& thread, PerfEventId event);
  void AddWalk(FollowedProcess& process, FollowedThread& thread, nanoseconds time,
               const StackSampled& sample);
  size_t SizeFor(const FollowedThread& thread) const;
  bool Open(FollowedThread& thread, PerfEvents::Begins begins);

  const Plan& plan_;
  const PerfEvents& perf_;
  ProcessTable& processes_;
  std::map<SamplerId, Sampler> samplers_;
  std::map<PerfEventId, SamplerId> sampler_of_event_;
  SamplerId last_id_ = SamplerId::kNone;
  uint64_t lost_by_closed_samplers_ = 0;
  bool is_short_of_room_;
  bool is_refused_ = false;
  bool needs_larger_ = false;
  bool wants_smaller_ = false;
  nanoseconds may_shrink_from_{};
};

}  // namespace vmp::internal
