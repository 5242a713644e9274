#include "vm_profiler/outside/engine.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include "vm_profiler/outside/agent_events.h"
#include "vm_profiler/outside/system/refusals.h"
#include "vm_profiler/outside/system/thread_stops.h"
#include "vm_profiler/profile/profile_merger.h"

namespace vmp::internal {
namespace {

using namespace std::chrono_literals;

constexpr nanoseconds kTimeBetweenPasses = 10ms;

// Attaching takes two descriptors for each thread and CPU.
void AllowAllDescriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::string NameOf(ProcessId process) { return "process " + std::to_string(Raw(process)); }

// A process lives on after its first thread.
std::optional<ThreadId> FindLiveThread(ProcessId process) {
  MappedFiles none;
  for (const ThreadId thread : RemoteTarget(process, none).ListThreads()) {
    const std::optional<TaskStatus> status = StatusOf(process, thread);
    if (status && !status->has_exited) return thread;
  }
  return std::nullopt;
}

}  // namespace

Engine::Engine(Options options) : options_(std::move(options)), plan_(options_.plan) {}

Result<std::unique_ptr<Engine>> Engine::Create(Options options) {
  std::unique_ptr<Engine> engine(new Engine(std::move(options)));
  const auto& [plan, id, is_launched, channel, deliver, on_child_ended, say] = engine->options_;
  AllowAllDescriptors();
  if (Status chosen = engine->ChooseMeans(); !chosen.ok()) return chosen.error();
  channel->settings = engine->plan_.SettingsForAgents();
  if (plan.sets_jit_switches) {
    auto& directory = channel->settings.listing_directory;
    engine->processes_.caused_files().directory().copy(directory.data(), directory.size() - 1);
  }
  engine->agents_ =
      std::make_unique<AgentReader>(channel->events, engine->inbox_,
                                    [caller = pthread_self()] { pthread_kill(caller, SIGCHLD); });
  // Attaching can take long, so the recording then begins only at the first poll.
  engine->processes_.SetRecording(is_launched && !channel->paused, MonotonicTime());
  engine->replay_ = std::make_unique<Replay>(engine->plan_, engine->perf_.get(), engine->processes_,
                                             engine->problems_);

  if (!is_launched) {
    if (Status followed = engine->FollowRunning(id); !followed.ok())
      return Error{ErrorCode::kSystem,
                   "cannot attach to " + NameOf(id) + ": " + followed.error().message};
    // A process that a survey finds is followed from the next.
    engine->Survey();
    engine->Survey();
    return engine;
  }
  FollowedProcess& child = engine->processes_.AddRunning(id, StatusOf(id).value_or(TaskStatus()));
  if (const int failure =
          engine->replay_->Watch(child.ThreadOf(ThreadId{Raw(id)}), PerfEvents::Begins::kAtExec))
    return Error{ErrorCode::kSystem,
                 "cannot follow the program: " + ExplainPerfRefusal(failure, id)};
  return engine;
}

Status Engine::ChooseMeans() {
  const ProcessId id = options_.process;
  const std::optional<ThreadId> thread = FindLiveThread(id);
  if (!thread) return Error{ErrorCode::kNotFound, "there is no " + NameOf(id)};

  Result<std::unique_ptr<PerfEvents>> perf =
      PerfEvents::Create(plan_.uses_cpu_clock() && plan_.engine != EngineChoice::kInside, inbox_);
  const std::string no_perf =
      !perf.ok() && plan_.uses_cpu_clock() ? "perf events are denied: " + perf.error().message : "";
  if (perf.ok()) {
    perf_ = std::move(perf).value();
    plan_.has_perf_events = true;
    plan_.may_sample_kernel = perf_->may_sample_kernel();
  }
  // Where copies come first, a stop is tried only when a thread needs one.
  const bool needs_stops = !plan_.copies_stacks() && plan_.clock != Clock::kNone &&
                           plan_.engine != EngineChoice::kInside;
  const int refusal = needs_stops ? ProbeStop(*thread) : 0;
  plan_.may_stop_threads = refusal == 0;
  if (!needs_stops) return {};

  if (refusal != 0 && !plan_.has_agents) {
    return Error{ErrorCode::kSystem, "cannot stop the threads of " + NameOf(id) + ": " +
                                         ExplainPtraceRefusal(refusal, id) +
                                         (no_perf.empty() ? "" : ". And " + no_perf)};
  }
  if (!no_perf.empty()) {
    options_.say(no_perf + (plan_.has_agents
                                ? ". Sampling by signal instead, at most once in each kernel tick."
                                : ". Stopping threads instead, which can miss short processes."));
  }
  return {};
}

// A thread that is born meanwhile either inherits its parent's events, or is in the next listing.
Status Engine::FollowRunning(ProcessId id) {
  const std::optional<TaskStatus> status = StatusOf(id);
  if (!status) return {};
  FollowedProcess& process = processes_.AddRunning(id, *status);
  constexpr int kMostListings = 10;
  int failure = 0;
  for (int listings = 0; listings < kMostListings && failure == 0; ++listings) {
    const size_t known = process.threads().size();
    failure = replay_->ListThreads(process);
    if (process.threads().size() <= known) break;
  }
  process.ReadMappings();
  process.PrepareFor(MonotonicTime());
  if (failure != 0 || process.threads().empty()) processes_.End(id, MonotonicTime());
  if (failure != 0) return Error{ErrorCode::kSystem, ExplainPerfRefusal(failure, id)};
  return {};
}

void Engine::CatchUp() {
  if (!replay_) return;
  const nanoseconds now = MonotonicTime();
  if (perf_ != nullptr) perf_->Drain();
  agents_->BeginPass();
  replay_->Apply(inbox_.TakeUpTo(now), now);
  agents_->EndPass();
}

nanoseconds Engine::Poll() {
  if (!replay_) return nanoseconds::max();
  CatchUp();
  FollowPause();
  if (IsSurveyDue()) Survey();
  const std::optional<nanoseconds> next_round = stops_.Tick([this] { CollectChildren(); });
  if (next_round && plan_.uses_cpu_clock() && !std::exchange(has_warned_of_stops_, true)) {
    options_.say(
        "stopping some threads to read their stacks, which can cut a large read or write short");
  }
  return next_round ? std::clamp(*next_round - MonotonicTime(), 0ns, kTimeBetweenPasses)
                    : kTimeBetweenPasses;
}

void Engine::FollowPause() {
  const bool is_paused = options_.channel->paused;
  if (is_paused == processes_.is_recording()) {
    replay_->SetEnabled(!is_paused);
    if (is_paused) CatchUp();
    processes_.SetRecording(!is_paused, MonotonicTime());
    next_survey_at_ = survey_can_wait_until_ = {};
  }
  cli::FutexWord& acknowledged = options_.channel->program_paused;
  if ((acknowledged.Get() != 0) != is_paused) acknowledged.Set(is_paused ? 1 : 0);
}

bool Engine::CollectChildren() {
  for (;;) {
    // A stop is only peeked at. If we were killed after taking one that is for a signal, the kernel
    // would drop that signal.
    siginfo_t info{};
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0) return false;
    const pid_t child = info.si_pid;
    if (child == 0) return true;
    if (info.si_code != CLD_TRAPPED) {
      int status = 0;
      waitpid(child, &status, __WALL);
      stops_.OnEnded(ThreadId{child});
      options_.on_child_ended(ProcessId{child}, status);
      continue;
    }
    const ScopedStop stopped(ThreadId{child}, info.si_status);
    CatchUp();  // The thread may have loaded or announced code just before it stopped.
    stops_.OnStopped(ThreadId{child});
  }
}

// Looks in /proc for what no report has told us.
void Engine::Survey() {
  // A process shows there a moment before its report is written, so it is given until now.
  for (const ProcessId id : std::exchange(unfollowed_, {})) {
    const std::optional<TaskStatus> status = StatusOf(id);
    if (IsFollowing(id) || !status || !FindLiveThread(id)) continue;
    if (const Status followed = FollowRunning(id); !followed.ok()) {
      problems_.Add("a process could not be followed: " + followed.error().message,
                    ProcessLabel(status->name, Raw(id)));
    }
  }
  // The cost is in CPU time, or a busy machine would put off the next survey.
  const nanoseconds began = ThisThreadCpuTime();
  unfollowed_ = descendants_.FindNew([this](ProcessId id) {
    // The orphans of a program that we launched become our children.
    return IsFollowing(id) || (options_.is_launched && id == ThisProcessId());
  });

  std::vector<ProcessId> ended;
  for (const auto& [id, process] : processes_.all()) {
    SurveyProcess(*process);
    if (process->threads().empty()) ended.push_back(id);
  }
  // An agent's last events may have come since the last pass.
  if (!ended.empty()) CatchUp();
  for (const ProcessId id : ended) processes_.End(id, MonotonicTime());

  constexpr int kRestPerSurvey = 20;
  const nanoseconds rest =
      unfollowed_.empty() ? kRestPerSurvey * (ThisThreadCpuTime() - began) : 0ns;
  const nanoseconds now = MonotonicTime();
  next_survey_at_ = now + std::clamp<nanoseconds>(rest, perf_ != nullptr ? 50ms : 10ms, 1s);
  // Where the kernel reports each process and each switch, a survey seldom finds anything. It then
  // comes less often as the recording grows longer.
  const bool is_routine = plan_.tracks_switches() && unfollowed_.empty();
  survey_can_wait_until_ =
      is_routine ? now + std::min<nanoseconds>((now - created_at_) / 10, 1s) : now;
}

bool Engine::IsSurveyDue() {
  const nanoseconds now = MonotonicTime();
  const auto needs_listing = [](const auto& entry) { return entry.second->needs_listing; };
  return now >= next_survey_at_ &&
         (now >= survey_can_wait_until_ || std::ranges::any_of(processes_.all(), needs_listing));
}

void Engine::SurveyProcess(FollowedProcess& process) {
  if (perf_ == nullptr || std::exchange(process.needs_listing, false)) {
    replay_->ListThreads(process);
    if (perf_ != nullptr) process.ReadMappings();
  }
  if (!processes_.is_recording() || plan_.clock == Clock::kNone) return;
  for (auto& [id, thread] : process.threads()) {
    const nanoseconds now = MonotonicTime();
    // An agent keeps its own account of the threads that it samples alone.
    if (plan_.tracks_switches() || process.MeansFor(thread) == SamplingMeans::kSignal) continue;
    if (!plan_.uses_cpu_clock()) {
      thread.time.ReadClock(now);
    } else if (const std::optional<SchedulerCounts> counts = SchedulerCountsOf(process.id(), id)) {
      thread.time.ReadClock(counts->cpu_time);
    }
  }
}

void Engine::FinishStops() {
  for (const nanoseconds deadline = MonotonicTime() + 200ms;
       stops_.awaits_stops() && MonotonicTime() < deadline; std::this_thread::sleep_for(100us))
    CollectChildren();
}

void Engine::EndWindow() {
  CatchUp();
  processes_.EndWindow(MonotonicTime());
}

std::vector<std::string> Engine::Finish(bool is_cut_short, nanoseconds time_used) {
  options_.channel->Close();
  replay_->SetEnabled(false);
  FinishStops();
  if (options_.channel->events.has_dropped_events()) problems_.Add(kDroppedEventsProblem);
  CatchUp();
  const bool has_lost_records = replay_->has_lost_records();
  while (!processes_.all().empty()) {
    FollowedProcess& process = *processes_.all().begin()->second;
    if (is_cut_short && FindLiveThread(process.id())) {
      process.Complain(
          "the first process ended, and with it the recording, while others ran on. Use "
          "--duration, or --pid, to record those");
    }
    processes_.End(process.id(), MonotonicTime());
  }
  std::ranges::for_each(processes_.caused_files().Explain(), options_.say);
  replay_.reset();
  perf_.reset();
  agents_.reset();

  // The kernel stops counting a process before it has freed that one's memory.
  const nanoseconds missing = time_used - processes_.time_recorded();
  if (plan_.uses_cpu_clock() && missing > std::max<nanoseconds>(100ms, time_used / 4)) {
    problems_.Add(std::to_string(missing / 1ms) + " ms of the program's CPU time " +
                  (has_lost_records
                       ? "is not in the profile, as happens when the kernel loses records"
                       : "was in processes that could not be followed, or were too short to be"));
  }
  return problems_.Lines();
}

}  // namespace vmp::internal
