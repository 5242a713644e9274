// The agent of `vmp verify`. A burst walks the stack at every instruction, so the whole profiler
// has to be inside the program. A profile that takes no samples keeps its code map up to date.
#include "vm_profiler/agent/agent.h"

#include <link.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <utility>

#include "vm_profiler/agent/verify/burst_signal.h"
#include "vm_profiler/base/own_work.h"
#include "vm_profiler/channel/channel.h"
#include "vm_profiler/channel/wire.h"
#include "vm_profiler/interop.h"
#include "vm_profiler/profiler.h"
#include "vm_profiler/session/this_process.h"
#include "vm_profiler/verify/bursts.h"

namespace vmp::cli::agent {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr auto kTimeBetweenMessages = 100ms;

// Invariant: only the agent's thread pauses, snapshots and stops. Other threads set a wish, raise
// `requests`, and wait for `served` to catch up.
struct Agent {
  Channel* channel = nullptr;
  internal::BurstVerifier* verifier = nullptr;
  std::atomic<pid_t> process{0};  // 0 unless it is running.
  std::atomic<bool> finishing{false};
  std::atomic<int> execs_in_progress{0};
  std::atomic<uint32_t> requests{0};
  FutexWord served;
  std::atomic<int> program_threads{0};
  pthread_key_t thread_exit_key{};
};
constinit Agent agent;

[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_calling = false;

// It is false in the child of a vfork, which shares its parent's memory.
bool IsRunning() { return agent.process == getpid(); }

void Send(internal::EventKind kind, std::string_view part) {
  EventRing::Writer writer(agent.channel->events, ThisThreadId());
  writer.WriteHead(
      {.time = internal::MonotonicTime(), .process = internal::ThisProcessId(), .kind = kind},
      {&part, 1});
  writer.Finish();
}

sigset_t OnlyTheSignal() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, Signal());
  return set;
}

template <typename Outcome>
bool Check(const Outcome& outcome) {
  if (!outcome.ok()) ReportProblem(outcome.error().message);
  return outcome.ok();
}

void SendFindings() {
  Send(internal::EventKind::kFindings, Encode(agent.verifier->TakeFindings()));
}

void PauseOrResume(Channel& channel) {
  const bool paused = channel.paused;
  const bool rests = paused || agent.execs_in_progress > 0 || agent.finishing;
  Check(rests ? PauseProfiling() : ResumeProfiling());
  if (rests) {
    agent.verifier->Stop();
  } else {
    Check(agent.verifier->Start(Signal()));
  }
  if (channel.program == agent.process && (channel.program_paused.Get() != 0) != paused) {
    channel.program_paused.Set(paused ? 1 : 0);
  }
}

void* Serve(void*) try {
  is_calling = true;
  ++hook_support::own_work_depth;  // All that this thread does is the profiler's work.
  Channel& channel = *agent.channel;
  auto next_message = steady_clock::now() + kTimeBetweenMessages;
  for (bool going_on = true; going_on;) {
    const uint32_t changes = channel.changes.Get();
    const uint32_t requests = agent.requests;
    going_on = !agent.finishing && channel.events.is_open();
    PauseOrResume(channel);
    if (!going_on || requests != agent.served.Get() || steady_clock::now() >= next_message) {
      if ((going_on ? TakeSnapshot() : StopProfiling()).ok()) {
        SendFindings();
      } else {
        going_on = false;  // The program has stopped the profile itself.
      }
      next_message = steady_clock::now() + kTimeBetweenMessages;
    }
    if (!going_on) agent.process = 0;
    agent.served.Set(requests);
    if (going_on) channel.changes.WaitWhile(changes, next_message - steady_clock::now());
  }
  agent.verifier->Stop();
  return nullptr;
} catch (const std::bad_alloc&) {
  ReportProblem("the program ran out of memory");
  agent.process = 0;
  return nullptr;
}

void AskAgentAndWait() {
  const int callers_errno = errno;
  const uint32_t request = ++agent.requests;
  agent.channel->changes.Increment();
  // The caller may have been interrupted holding a lock that the agent needs.
  const auto deadline = steady_clock::now() + 2s;
  for (uint32_t served = agent.served.Get();
       served < request && IsRunning() && steady_clock::now() < deadline;
       served = agent.served.Get()) {
    agent.served.WaitWhile(served, 100ms);
  }
  errno = callers_errno;
}

// Starts a thread that blocks every signal, so that it takes none of the program's.
std::optional<pthread_t> StartOwnThread(void* (*body)(void*)) {
  sigset_t all;
  sigfillset(&all);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setsigmask_np(&attributes, &all);
  pthread_t thread{};
  const int failure = pthread_create(&thread, &attributes, body, nullptr);
  pthread_attr_destroy(&attributes);
  return failure == 0 ? std::optional(thread) : std::nullopt;
}

bool StartServing() {
  const bool was_calling = std::exchange(is_calling, true);
  bool started = Check(StartProfiling(
      {.clock = Clock::kNone, .name_native_code = false, .read_jit_listings = true}));
  if (started) {
    if (agent.channel->paused) Check(PauseProfiling());
    Check(agent.verifier->Start(Signal()));
    agent.process = getpid();
    const std::optional<pthread_t> thread = StartOwnThread(Serve);
    started = thread && pthread_detach(*thread) == 0;
    if (!started) {
      agent.process = 0;
      ReportProblem("cannot start a thread");
      Check(StopProfiling());
    }
  }
  is_calling = was_calling;
  return started;
}

// If another thread held the loader's lock at the fork, nobody in the child will ever release it.
bool LoaderIsUsable() {
  const auto probe = [](void*) -> void* {
    dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return 1; }, nullptr);
    return nullptr;
  };
  const std::optional<pthread_t> thread = StartOwnThread(probe);
  timespec deadline{};
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  ++deadline.tv_sec;
  if (thread && pthread_clockjoin_np(*thread, nullptr, CLOCK_MONOTONIC, &deadline) == 0)
    return true;
  ReportProblem("a child was forked while the dynamic loader was busy");
  return false;
}

void StartInThisProcess() {
  const hook_support::ScopedOwnWork own_work;
  agent.process = 0;
  agent.finishing = false;
  agent.execs_in_progress = 0;
  agent.requests = agent.served.Get();
  const bool had_other_threads = agent.program_threads.exchange(1) > 1;
  Send(internal::EventKind::kProgramStarted, program_invocation_short_name);
  if (agent.channel->events.is_open() && (!had_other_threads || LoaderIsUsable()) && StartServing())
    AdoptThisThread(/*stack_size=*/0);
}

}  // namespace

int Signal() { return SIGRTMAX - 5; }

bool IsProtected(int signal) { return signal == Signal() && IsRunning() && !is_calling; }

bool Start() {
  const char* path = std::getenv(internal::kChannelVariable);
  agent.channel = Channel::Open(path != nullptr ? path : "");
  if (agent.channel == nullptr) return false;
  const std::optional<internal::BurstOptions> bursts = agent.channel->settings.bursts;
  if (!bursts) return false;
  agent.verifier = new internal::BurstVerifier(internal::ThisProcess::Get().discovery, *bursts);
  // A process ends with its last thread, and ours must not hold it up.
  pthread_key_create(&agent.thread_exit_key, [](void*) { ForgetExpectedThread(); });
  StartInThisProcess();
  // This comes after the profiler's own handler, which has dropped the parent's profile by then.
  pthread_atfork(nullptr, nullptr, StartInThisProcess);
  return IsRunning();
}

// A verdict needs no names.
void SwitchListingOn(std::span<const char* const> /*arguments*/) {}

void ReportProblem(std::string_view problem) { Send(internal::EventKind::kProblem, problem); }

bool ExpectThread() {
  if (!IsRunning() || is_calling) return false;
  ++agent.program_threads;
  return true;
}

void ForgetExpectedThread() {
  if (--agent.program_threads == 0) Finish();
}

void AdoptThisThread(size_t /*stack_size*/) {
  const hook_support::ScopedOwnWork own_work;
  pthread_setspecific(agent.thread_exit_key, &agent);
  Check(agent.verifier->AddThisThread());
  // Worker threads are often born with every signal blocked.
  const sigset_t signal = OnlyTheSignal();
  pthread_sigmask(SIG_UNBLOCK, &signal, nullptr);
}

void Finish() {
  if (!IsRunning()) return;
  agent.finishing = true;
  AskAgentAndWait();
}

void PrepareForExec() {
  if (!IsRunning()) return;
  ++agent.execs_in_progress;
  AskAgentAndWait();
  // A signal that is still pending would reach the next program, which may have no handler.
  const sigset_t signal = OnlyTheSignal();
  const timespec at_once{};
  while (sigtimedwait(&signal, nullptr, &at_once) > 0) {
  }
}

void RecoverFromFailedExec() {
  if (!IsRunning()) return;
  --agent.execs_in_progress;
  AskAgentAndWait();
}

void OnFramesRegistered(const void* eh_frame, const void* key) {
  if (IsRunning())
    (void)internal::ThisProcess::Get().registered_frames.Register(Address::Of(eh_frame),
                                                                  Address::Of(key));
}

void OnFramesDeregistered(const void* key) {
  if (IsRunning()) DeregisterEhFrame(key);
}

}  // namespace vmp::cli::agent
