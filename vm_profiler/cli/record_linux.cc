#include <sys/resource.h>

#include <algorithm>

#include "vm_profiler/cli/capture.h"
#include "vm_profiler/cli/descriptors.h"
#include "vm_profiler/cli/launch.h"
#include "vm_profiler/cli/own_limits.h"
#include "vm_profiler/cli/program_check.h"
#include "vm_profiler/cli/record.h"
#include "vm_profiler/cli/saver.h"
#include "vm_profiler/cli/say.h"
#include "vm_profiler/cli/schedule.h"
#include "vm_profiler/cli/signal_relay.h"
#include "vm_profiler/outside/system/proc.h"

namespace vmp::cli {
namespace {

using namespace std::chrono_literals;
using internal::EngineChoice;
using std::chrono::nanoseconds;
using Seconds = RecordOptions::Seconds;

// Of the children that have been waited for.
nanoseconds CpuTimeOfChildren() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return 1s * (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         1us * (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

// Runs a capture to its schedule, until the program ends.
class Run {
 public:
  Run(const RecordOptions& options, Channel& channel, SignalWitness witness)
      : options_(options),
        channel_(channel),
        relay_(std::move(witness), [this] { capture_->LetThreadsGo(); }) {}

  Status Begin(pid_t process) {
    channel_.program = process;
    if (is_launched()) relay_.set_program(process);
    Capture::Subject subject{process, is_launched(), channel_, [this](int wait_status) {
                               wait_status_ = wait_status;
                               relay_.set_program(0);
                             }};
    Result<std::unique_ptr<Capture>> capture =
        options_.bursts ? Capture::ForVerifying(options_, std::move(subject))
                        : Capture::ForRecording(options_, std::move(subject));
    if (!capture.ok()) return capture.error();
    capture_ = std::move(capture).value();
    if (options_.paused)
      Say("paused; 'vmp start " + std::to_string(process) + "' begins recording");
    return {};
  }

  // Returns the program's status from waitpid, or zero if it was not launched.
  int ToEnd() {
    Schedule schedule(options_);
    for (;;) {
      capture_->CollectChildren();
      const nanoseconds until_poll = capture_->Poll();
      if (const std::string limit = has_finished_ ? "" : LimitInSight(); !limit.empty()) {
        Say("the recording ends early: " + limit);
        Finish();
      }
      if (IsOver()) break;
      const Schedule::Due due = schedule.TakeDue(channel_.paused);
      if (due.start) channel_.SetPaused(false);
      if (due.end_window) capture_->EndWindow();
      if (due.finish) Finish();
      if (due.finish || due.start) continue;
      was_ever_paused_ |= channel_.paused;
      WaitForSignal(std::min<Seconds>({until_poll, schedule.TimeUntilNext(), 1s}));
    }
    Finish();
    capture_.reset();
    return wait_status_.value_or(0);
  }

 private:
  bool is_launched() const { return options_.process == 0; }
  bool has_program_ended() const {
    return is_launched() ? wait_status_.has_value() : !capture_->is_first_process_alive();
  }

  // A program that we launched has to be waited for, even once the recording has ended. A duration
  // outlasts the first process, for the sake of daemons.
  bool IsOver() const {
    const bool is_called_off = has_finished_ || was_interrupted_;
    if (!is_launched() && is_called_off) return true;
    return has_program_ended() && (is_called_off || options_.duration == Seconds::zero() ||
                                   !capture_->is_any_process_alive());
  }

  void Finish() {
    if (std::exchange(has_finished_, true)) return;
    const bool has_ended = has_program_ended();
    capture_->Finish(has_ended, was_ever_paused_ ? 0ns : CpuTimeOfChildren());
  }

  void WaitForSignal(Seconds timeout) {
    const int signal =
        relay_.Wait(std::chrono::duration_cast<nanoseconds>(std::max(timeout, Seconds::zero())));
    const bool is_running = is_launched() && !wait_status_;
    // A program may take SIGHUP as a request to reload, and run on.
    was_interrupted_ |= signal == SIGINT || signal == SIGTERM || signal == SIGQUIT ||
                        (signal == SIGHUP && !is_running);
  }

  const RecordOptions& options_;
  Channel& channel_;
  SignalRelay relay_;
  std::unique_ptr<Capture> capture_;
  std::optional<int> wait_status_;
  bool has_finished_ = false;
  bool was_interrupted_ = false;
  bool was_ever_paused_ = false;
};

int Fail(const Error& error, int status = kExitOwnFailure) {
  Say(error.message);
  return status;
}

// Returns the name of the process's program.
Result<std::string> CheckProcess(pid_t id) {
  const internal::ProcessId process{id};
  const std::string name = "process " + std::to_string(id);
  const std::optional<internal::TaskStatus> status = internal::StatusOf(process);
  if (!status) return Error{ErrorCode::kNotFound, "there is no " + name};
  if (const int64_t owner = internal::StatusField(process, "Tgid").value_or(id); owner != id) {
    return InvalidArgument(std::to_string(id) + " is a thread of process " + std::to_string(owner) +
                           ". Give that id to --pid");
  }
  if (id == getpid()) return InvalidArgument("vmp cannot record itself");
  std::string program = status->name;
  std::ranges::replace_if(program, [](unsigned char c) { return c == '/' || c < ' '; }, '_');
  return program;
}

// Shared memory counts as a file, so a small `ulimit -f` forbids it. The outside engine needs none.
Result<Channel::Created> CreateChannel(bool needs_agent, RecordOptions& options) {
  Result<Channel::Created> shared = Channel::Create();
  if (shared.ok() || needs_agent || options.paused) return shared;
  Result<Channel::Created> own = Channel::CreateUnshared();
  if (!own.ok()) return shared;
  Say(shared.error().message +
      ". The recording goes on with no agent, and 'vmp stop' cannot pause it");
  options.plan.has_agents = false;
  options.plan.engine = EngineChoice::kOutside;
  return own;
}

}  // namespace

int Record(RecordOptions options) {
  InheritedDescriptors descriptors;
  if (const Status prepared = PrepareForLimits(); !prepared.ok()) return Fail(prepared.error());
  internal::Plan& plan = options.plan;
  const bool launches = options.process == 0;
  const bool needs_agent = plan.engine == EngineChoice::kInside || plan.allocation_interval != 0;
  plan.has_agents = launches && plan.engine != EngineChoice::kOutside;
  const Result<std::string> program = launches
                                          ? FindProfilableProgram(options.command[0], needs_agent)
                                          : CheckProcess(options.process);
  if (!program.ok() && !launches) return Fail(program.error());
  if (!program.ok())
    return Fail(program.error(),
                program.error().code == ErrorCode::kNotFound ? kExitNotFound : kExitCannotRun);
  if (const Status chosen = PrepareToSave(program.value(), options); !chosen.ok())
    return Fail(chosen.error());

  const InheritedSignals inherited{SignalRelay::BlockSignals(), signal(SIGCHLD, SIG_DFL)};
  const Result<Channel::Created> created = CreateChannel(needs_agent, options);
  if (!created.ok()) return Fail(created.error());
  Channel& channel = *created->channel;
  channel.paused = options.paused || options.delay > Seconds::zero();
  channel.program_paused.Set(channel.paused ? 1 : 0);

  Run run(options, channel, launches ? SignalWitness::Start() : SignalWitness());
  if (!launches) {
    const Status begun = run.Begin(options.process);
    return begun.ok() ? run.ToEnd() : Fail(begun.error());
  }

  Result<Launch> launch =
      Launch::Prepare(options, program.value(), plan.has_agents ? created->path : "", inherited);
  if (!launch.ok()) return Fail(launch.error());
  if (const Status begun = run.Begin(launch->child()); !begun.ok()) return Fail(begun.error());
  descriptors.Close(options.outputs);
  launch->Release();
  const int wait_status = run.ToEnd();
  options.save_hook.reset();  // It would not be waited for if a signal ended this process.
  return EndAs(wait_status);
}

}  // namespace vmp::cli
