#pragma once

#include "vm_profiler/channel/channel.h"
#include "vm_profiler/link/runtimes.h"
#include "vm_profiler/outside/plan.h"
#include "vm_profiler/outside/problems.h"
#include "vm_profiler/outside/process_recording.h"
#include "vm_profiler/outside/system/perf_events.h"
#include "vm_profiler/outside/system/proc.h"
#include "vm_profiler/outside/system/user_registers.h"
#include "vm_profiler/outside/time_account.h"

namespace vmp::internal {

// How a thread's time samples are taken, from the least invasive means to the most.
enum class SamplingMeans : uint8_t { kNone, kPerfCopy, kSignal, kStop };

// Numbers the perf events that copy stacks.
enum class SamplerId : uint64_t { kNone };

// A program that may be about to get an agent is not stopped for this long.
inline constexpr nanoseconds kTimeForAgentToStart = std::chrono::milliseconds(50);

struct FollowedThread {
  // For CopySampler.
  struct Copies {
    SamplerId sampler = SamplerId::kNone;  // Two may cover a thread, and only this one counts.
    nanoseconds covered_since{};           // When that was opened.
    size_t size = kLargestPerfCopy;
    size_t bytes_needed = 0;  // By the largest of its stacks so far.
    uint64_t count = 0;
  };
  // For StopSampler.
  struct Stops {
    struct Sleep {
      SchedulerCounts counts;
      Profile::Sample sample;
    };

    nanoseconds retry_at{};      // After a refusal.
    nanoseconds last_seen_at{};  // When perf last found it running.
    std::optional<StoppedRegisters> last_registers;
    SchedulerCounts last_counts;  // At the last stop.
    nanoseconds last_cpu_time{};  // At the last sample.
    std::optional<Sleep> sleep;   // The one that it was last seen in, within this window.
    uint32_t shallow_streak = 0;
  };

  ThreadId id{};
  std::string name;
  bool is_named_by_vm = false;
  bool is_switched_off = false;
  bool has_records = false;  // A VM has published some, which a copy from perf would lack.
  bool is_deep = false;      // Its stack has outgrown the largest such copy.
  std::optional<SignalRole> signal_role;  // None unless the agent can sample it.
  std::optional<PerfEvent> signals;       // They set the pace of the agent's samples.
  bool was_refused_signals = false;
  bool has_lost_records = false;                         // Since its time was last accounted for.
  std::optional<std::vector<AddressRange>> first_stack;  // None until a walk has needed it.
  TimeAccount time;
  Copies copies;
  Stops stops;
};

// One program in one process, from its fork or exec to its end or next exec. One thread at a time.
class FollowedProcess {
 public:
  FollowedProcess(ProcessId id, std::string program, const Plan& plan, MappedFiles& files,
                  Problems& problems, nanoseconds window_began);

  ProcessId id() const { return id_; }
  ProcessCode& code() { return code_; }
  ProcessRecording& recording() { return recording_; }
  std::map<ThreadId, FollowedThread>& threads() { return threads_; }
  void Complain(const std::string& problem);

  // Call one of these first. `began_at` is by the clock that stamps files.
  void InheritFrom(const FollowedProcess& parent, nanoseconds forked_at, nanoseconds began_at);
  void BeginProgram(nanoseconds began_at);

  // Adds the thread if it is new.
  FollowedThread& ThreadOf(ThreadId id);
  FollowedThread* FindThread(ThreadId id);
  void EndThread(ThreadId id, nanoseconds now, bool is_recording);
  Profile::Thread& RecordOf(const FollowedThread& thread) {
    return recording_.ThreadOf(thread.id, thread.name);
  }

  // Call this before walking a sample from that time.
  void PrepareFor(nanoseconds time);
  // For when the system does not report new mappings, or a report was lost. With `if_cheap`, it
  // does nothing if reading them has lately taken more than a small share of the time.
  void ReadMappings(bool if_cheap = false);
  nanoseconds mappings_read_at() const { return mappings_read_at_; }

  // For a walk of the thread. If the system cannot say, any stack is taken for the thread's own.
  ProcessCode::IsThreadsStack StackTestFor(FollowedThread& thread) const;
  // The agent has had a runtime list its code.
  void NoteListingSwitchedOn(std::string_view runtime);
  // Null unless the listings are there because of us.
  const Runtime* switched_runtime() const { return switched_runtime_; }

  SamplingMeans MeansFor(const FollowedThread& thread) const;
  bool has_chains() const { return agent_reads_chains || !code_.chains().empty(); }
  // Whether a copy from perf may lack frames, however large it is.
  bool HidesFramesFromCopies(const FollowedThread& thread) const;

  // These two charge the time to the thread's account.
  void AddSample(FollowedThread& thread, const Profile::Sample& sample, nanoseconds time);
  void AddStacklessTime(FollowedThread& thread, Stackless reason, nanoseconds time);
  // Records the time in the thread's account that no sample is going to stand for.
  void AddUnseenTime(FollowedThread& thread, nanoseconds now, bool is_final);

  // The profile has no start time yet.
  Profile TakeWindow(nanoseconds now);

  std::string program;
  bool has_had_agent = false;
  bool agent_reads_chains = false;
  bool has_begun_program = false;  // Otherwise it was forked, and has not called exec.
  bool needs_listing = false;      // Its threads or mappings may have changed unreported.
  bool has_taken_window = false;
  uint32_t dropped_events = 0;       // As its agent last counted them.
  nanoseconds may_stop_from{};       // An agent that is about to start is given time to.
  nanoseconds time_recorded{};       // The sum of all weights, over all windows.
  nanoseconds time_without_stack{};  // The part of that which is in the kernel, or unsampled.

 private:
  void Record(const FollowedThread& thread, Stackless reason, nanoseconds time);
  void ReadListingScope();

  const ProcessId id_;
  const Plan& plan_;
  Problems& problems_;
  ProcessCode code_;
  ProcessRecording recording_;
  std::map<ThreadId, FollowedThread> threads_;
  const Runtime* switched_runtime_ = nullptr;
  nanoseconds scope_read_at_{};
  nanoseconds mappings_read_at_{};
  nanoseconds mappings_are_cheap_from_{};
};

}  // namespace vmp::internal
