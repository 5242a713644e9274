// `vmp` on Windows. It records from outside only, and puts no agent in the program.
#include <atomic>

#include "vm_profiler/cli/launch_windows.h"
#include "vm_profiler/cli/own_limits.h"
#include "vm_profiler/cli/pause.h"
#include "vm_profiler/cli/recorder.h"
#include "vm_profiler/cli/saver.h"
#include "vm_profiler/cli/say.h"
#include "vm_profiler/cli/schedule.h"
#include "vm_profiler/outside/suspend/process_family.h"

namespace vmp::cli {
namespace {

using internal::OtherProcess;
using internal::ProcessId;
using Seconds = RecordOptions::Seconds;

std::atomic<bool> was_interrupted{false};
std::atomic<bool> is_window_closing{false};

// A program that shares our console gets Ctrl-C too, and decides for itself whether to end. When
// the console closes, the system ends this process as soon as the handler returns. That must not
// happen while a thread is suspended, which would stay so, and so the handler waits for main to
// exit.
BOOL OnConsoleEvent(DWORD event) {
  was_interrupted = true;
  if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) {
    is_window_closing = true;
    Sleep(INFINITE);
  }
  return TRUE;
}

// Returns the option that needs an agent or signals, or null.
const char* FindWhatIsMissing(const RecordOptions& options) {
  if (options.bursts) return "'vmp verify'";
  if (options.plan.allocation_interval != 0) return "--alloc";
  if (options.plan.engine == internal::EngineChoice::kInside) return "--engine inside";
  return options.paused ? "--paused" : nullptr;
}

int Fail(const std::string& message, int status = kExitOwnFailure) {
  Say(message);
  return status;
}

// Records until the program or the schedule ends, and saves. `launched` may be null.
void RecordToEnd(const RecordOptions& options, std::unique_ptr<OtherProcess> first,
                 const internal::PreciseTimer& timer, SuspendedProgram* launched) {
  const ProcessId first_id = first->id();
  Recorder recorder(Raw(first_id));
  Saver saver(options);
  std::vector<std::string> problems;
  const Clock clock = options.plan.clock == Clock::kWall ? Clock::kWall : Clock::kCpuTimer;
  internal::ProcessFamily family(
      std::move(first),
      {.settings = {clock, options.plan.period(), options.plan.keeps_code},
       .deliver = std::bind_front(&Recorder::Add, &recorder, internal::Continuity::kSameProgram),
       .complain = [&](std::string problem) { problems.push_back(std::move(problem)); }});

  // A duration outlasts the first process, for the sake of launchers.
  const auto is_over = [&] {
    if (is_window_closing || (was_interrupted && launched == nullptr)) return true;
    return !family.IsFollowing(first_id) &&
           (was_interrupted || options.duration == Seconds::zero() || !family.is_any_alive());
  };
  bool is_delayed = options.delay > Seconds::zero();
  if (!is_delayed) family.Start();
  if (launched != nullptr) launched->Release();
  // A thread that is suspended must not have to wait while the program's other threads run.
  SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_TIME_CRITICAL);
  for (Schedule schedule(options); !is_over();) {
    const Schedule::Due due = schedule.TakeDue(is_delayed);
    if (due.finish) break;
    if (due.start) family.Start();
    is_delayed = is_delayed && !due.start;
    if (due.end_window) {
      family.EndWindow();
      saver.Save(recorder.TakeWindow([](ProcessId) { return false; }), /*is_last=*/false);
    }
    timer.SleepUntil(family.Poll());
  }
  family.Finish();
  saver.Save(recorder.TakeWindow([](ProcessId) { return false; }), /*is_last=*/true,
             std::move(problems));
}

}  // namespace

int Record(RecordOptions options) {
  if (const char* missing = FindWhatIsMissing(options))
    return Fail(missing + std::string(" is not available on Windows"));
  const Result<internal::PreciseTimer> timer = internal::PreciseTimer::Create();
  if (!timer.ok()) return Fail(timer.error().message);

  // Without a handler, Ctrl-C would end `vmp` while the new program is still suspended.
  SetConsoleCtrlHandler(OnConsoleEvent, TRUE);
  std::optional<SuspendedProgram> launched;
  if (options.process == 0) {
    Result<SuspendedProgram> created = SuspendedProgram::Create(options.command);
    if (!created.ok()) {
      return Fail(created.error().message,
                  created.error().code == ErrorCode::kNotFound ? kExitNotFound : kExitCannotRun);
    }
    launched.emplace(std::move(created).value());
  }
  Result<std::unique_ptr<OtherProcess>> first =
      OtherProcess::Open(launched ? launched->id() : ProcessId{options.process});
  if (!first.ok()) return Fail(first.error().message, launched ? kExitCannotRun : kExitOwnFailure);
  if (const Status chosen = PrepareToSave(first.value()->ProgramName(), options); !chosen.ok())
    return Fail(chosen.error().message);

  RecordToEnd(options, std::move(first).value(), timer.value(), launched ? &*launched : nullptr);
  return launched && !is_window_closing ? launched->Wait() : 0;
}

int SetPaused(int /*process*/, bool /*paused*/) {
  return Fail(
      "'vmp start' and 'vmp stop' are not available on Windows; use --delay and --duration");
}

std::string Explain(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what();
}

}  // namespace vmp::cli
