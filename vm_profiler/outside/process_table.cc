#include "vm_profiler/outside/process_table.h"

namespace vmp::internal {

using namespace std::chrono_literals;

FollowedProcess* ProcessTable::Find(ProcessId id) const {
  const auto found = processes_.find(id);
  return found != processes_.end() ? found->second.get() : nullptr;
}

void ProcessTable::SetRecording(bool is_recording, nanoseconds now) {
  for (const auto& [id, process] : processes_) {
    for (auto& [thread_id, thread] : process->threads()) {
      if (is_recording_) process->AddUnseenTime(thread, now, /*is_final=*/true);
      thread.time.Restart(now);
    }
  }
  is_recording_ = is_recording;
}

// Files are stamped by a clock that lags by up to a tick.
nanoseconds ProcessTable::FileTimeOf(nanoseconds time) const {
  return (monotonic_epoch_ + time).time_since_epoch() - 10ms;
}

FollowedProcess& ProcessTable::Add(ProcessId id, std::string program, nanoseconds now) {
  End(id, now);
  auto& process = processes_[id] = std::make_unique<FollowedProcess>(
      id, std::move(program), plan_, files_, problems_, window_began_);
  if (plan_.has_agents && plan_.SettingsForAgents().role == SignalRole::kEverything)
    process->may_stop_from = now + kTimeForAgentToStart;
  return *process;
}

FollowedProcess& ProcessTable::AddForked(ProcessId id, const FollowedProcess& parent,
                                         nanoseconds now) {
  FollowedProcess& child = Add(id, parent.program, now);
  child.InheritFrom(parent, now, FileTimeOf(now));
  child.ThreadOf(ThreadId{Raw(id)});
  return child;
}

FollowedProcess& ProcessTable::AddProgram(ProcessId id, std::string program, nanoseconds now) {
  FollowedProcess& process = Add(id, std::move(program), now);
  process.BeginProgram(FileTimeOf(now));
  process.has_begun_program = true;
  process.ThreadOf(ThreadId{Raw(id)});
  return process;
}

FollowedProcess& ProcessTable::AddRunning(ProcessId id, const TaskStatus& status) {
  timespec uptime{};
  clock_gettime(CLOCK_BOOTTIME, &uptime);
  const nanoseconds age =
      std::chrono::seconds(uptime.tv_sec) + uptime.tv_nsec * 1ns - status.started_at;
  const nanoseconds now = MonotonicTime();
  FollowedProcess& process = Add(id, status.name, now);
  process.BeginProgram(FileTimeOf(now - age));
  return process;
}

void ProcessTable::End(ProcessId id, nanoseconds now) {
  FollowedProcess* process = Find(id);
  if (process == nullptr) return;
  while (!process->threads().empty())
    process->EndThread(process->threads().begin()->first, now, is_recording_);
  ExplainTimeWithoutStack(*process);
  time_recorded_ += process->time_recorded;
  DeliverWindow(*process, now);
  if (const Runtime* runtime = process->switched_runtime()) {
    const bool runs_on = !StatusOf(id).value_or(TaskStatus{.has_exited = true}).has_exited;
    caused_files_.AddListingsOf(process->code().target().listing_scope(), *runtime, runs_on);
  }
  processes_.erase(id);
}

void ProcessTable::ExplainTimeWithoutStack(FollowedProcess& process) {
  constexpr nanoseconds kWorthTelling = 20ms;
  const char* const no_agent =
      "a process had no agent, because it is static or setuid, or its environment, user or PID "
      "namespace was changed";
  if (!process.has_had_agent && plan_.allocation_interval != 0 && process.has_begun_program)
    process.Complain(std::string(no_agent) + ". Its allocations were not sampled");
  // Short processes miss the kernel's ticks, and only add up to something worth telling.
  const bool depends_on_ticks = plan_.copies_stacks() && !plan_.may_sample_kernel;
  time_without_stack_ += process.time_without_stack;
  const bool adds_up =
      depends_on_ticks && process.time_without_stack > 0ns &&
      time_without_stack_ >= std::max(kWorthTelling, (time_recorded_ + process.time_recorded) / 10);
  if (!adds_up && process.time_without_stack < std::max(kWorthTelling, process.time_recorded / 10))
    return;
  if (!process.has_had_agent && plan_.engine == EngineChoice::kInside) {
    process.Complain(std::string(no_agent) + ". --engine auto would sample it");
  } else if (depends_on_ticks) {
    process.Complain(
        "some time in the kernel has no caller. In a process that is short or has no agent, that "
        "needs kernel.perf_event_paranoid at 1 or less, CAP_PERFMON, or --clock wall");
  } else {
    process.Complain(
        "some time is [unsampled]: threads were shorter than the interval, had blocked or taken "
        "over SIGURG, or could not be stopped in time");
  }
}

void ProcessTable::EndWindow(nanoseconds now) {
  for (const auto& [id, process] : processes_) DeliverWindow(*process, now);
  window_began_ = now;
}

void ProcessTable::DeliverWindow(FollowedProcess& process, nanoseconds now) {
  Profile profile = process.TakeWindow(now);
  profile.start_time = monotonic_epoch_ + window_began_;
  deliver_(std::exchange(process.has_taken_window, true) ? Continuity::kSameProgram
                                                         : Continuity::kNewProgram,
           std::move(profile));
}

}  // namespace vmp::internal
