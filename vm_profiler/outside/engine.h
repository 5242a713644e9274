#pragma once

#include "vm_profiler/channel/channel.h"
#include "vm_profiler/outside/descendants.h"
#include "vm_profiler/outside/replay.h"
#include "vm_profiler/outside/stop_sampler.h"
#include "vm_profiler/outside/system/agent_reader.h"

namespace vmp::internal {

// Records a program from outside, with all of its processes. It samples each thread by the least
// invasive means that gives the whole stack, and does every walk itself.
//
// One and the same thread must call it. That thread must be the only one to wait for children,
// through CollectChildren, and must call that and Poll whenever it gets SIGCHLD.
class Engine {
 public:
  struct Options {
    Plan plan;  // Only what the user has asked for.
    ProcessId process{};
    // If set, the process is our child, and is waiting to call exec.
    bool is_launched = false;
    cli::Channel* channel = nullptr;
    ProcessTable::Deliver deliver;
    std::function<void(ProcessId, int wait_status)> on_child_ended;
    std::function<void(const std::string&)> say;
  };

  // Finds out what the system allows, and begins to follow the process. The recording is paused if
  // the channel says so. A failure names its cause and what to do.
  static Result<std::unique_ptr<Engine>> Create(Options options);

  // Does whatever is due. Returns how long it can be until the next call.
  nanoseconds Poll();
  // Returns whether we have children left.
  bool CollectChildren();
  // Serves the stops that are under way. Call it before anything that keeps this thread away.
  void FinishStops();
  bool IsFollowing(ProcessId process) const { return processes_.Find(process) != nullptr; }
  size_t process_count() const { return processes_.all().size(); }

  void EndWindow();
  // Ends the last window, and lets go of every process. Returns what could not be recorded.
  // `time_used` is the CPU time that the program is known to have had while it was recorded.
  // `is_cut_short` says that the end of the first process is what ends the recording.
  std::vector<std::string> Finish(bool is_cut_short, nanoseconds time_used);

 private:
  explicit Engine(Options options);

  Status ChooseMeans();
  Status FollowRunning(ProcessId id);
  void CatchUp();
  void FollowPause();
  bool IsSurveyDue();
  void Survey();
  void SurveyProcess(FollowedProcess& process);

  const Options options_;
  Plan plan_;
  Problems problems_;
  Inbox inbox_;
  std::unique_ptr<PerfEvents> perf_;  // Null if they are denied.
  std::unique_ptr<AgentReader> agents_;
  ProcessTable processes_{plan_, problems_, options_.deliver};
  std::unique_ptr<Replay> replay_;  // Null once the recording has ended.
  StopSampler stops_{plan_, processes_};
  bool has_warned_of_stops_ = false;
  DescendantSearch descendants_;
  std::vector<ProcessId> unfollowed_;  // As of the last survey.
  const nanoseconds created_at_ = MonotonicTime();
  nanoseconds survey_can_wait_until_{};
  nanoseconds next_survey_at_{};
};

}  // namespace vmp::internal
