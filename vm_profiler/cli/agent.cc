#include "vm_profiler/cli/agent.h"

#include <link.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "codemap/internal/own_work.h"
#include "vm_profiler/allocations.h"
#include "vm_profiler/cli/channel.h"
#include "vm_profiler/cli/vm_adapters.h"
#include "vm_profiler/cli/wire.h"
#include "vm_profiler/profiler.h"

namespace vmp::cli::agent {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr auto kTimeBetweenMessages = 100ms;

// Invariant: only the agent's thread pauses, snapshots and stops. Other threads set a wish, raise
// `requests`, and wait for `served` to catch up.
struct Agent {
  Channel* channel = nullptr;
  std::atomic<pid_t> process{0};  // 0 unless it is running.
  std::atomic<bool> finishing{false};
  std::atomic<int> execs_in_progress{0};
  std::atomic<uint32_t> requests{0};
  Signpost served;
  std::atomic<int> program_threads{0};
  pthread_key_t thread_exit_key{};
};
constinit Agent agent;

[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_calling = false;

sigset_t OnlyTheSignal() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, Signal());
  return set;
}

template <typename Outcome>
bool Check(const Outcome& outcome) {
  if (!outcome.ok()) agent.channel->ReportProblem(outcome.error().message);
  return outcome.ok();
}

using SentSources = std::map<std::string, std::shared_ptr<const std::string>>;

void Send(MessageKind kind, Profile window, SentSources& sent) {
  // The launcher has another working directory.
  for (Profile::Module& module : window.modules) {
    std::error_code ignored;
    if (!module.path.starts_with('['))
      module.path = std::filesystem::absolute(module.path, ignored);
  }
  std::erase_if(window.script_sources, [&sent](const auto& source) {
    return std::exchange(sent[source.first], source.second) == source.second;
  });
  agent.channel->Send(Raw(kind) + Encode(window));
}

void PauseOrResume(Channel& channel) {
  const bool paused = channel.paused;
  const bool rests = paused || agent.execs_in_progress > 0 || agent.finishing;
  Check(rests ? PauseProfiling() : ResumeProfiling());
  if (const auto& bursts = channel.settings.bursts; bursts && rests) {
    internal::StopBursts();
  } else if (bursts) {
    Check(internal::StartBursts(*bursts, Signal()));
  }
  if (channel.program == agent.process && (channel.program_paused.Get() != 0) != paused) {
    channel.program_paused.Set(paused ? 1 : 0);
  }
}

Result<Profile> TakeWindow(const Channel& channel, bool is_last) {
  Result<Profile> window = is_last ? StopProfiling() : TakeSnapshot();
  if (window.ok() && channel.settings.bursts) return internal::TakeBurstFindings();
  return window;
}

void* Serve(void*) try {
  is_calling = true;
  ++hook_support::own_work_depth;  // For good.
  Channel& channel = *agent.channel;
  MessageKind kind = MessageKind::kFirstOfProgram;
  SentSources sent;
  auto next_message = steady_clock::now() + kTimeBetweenMessages;
  for (bool going_on = true; going_on;) {
    const uint32_t changes = channel.changes.Get();
    const uint32_t requests = agent.requests;
    going_on = !agent.finishing && channel.is_open();
    PauseOrResume(channel);
    if (!going_on || requests != agent.served.Get() || steady_clock::now() >= next_message) {
      Result<Profile> window = TakeWindow(channel, !going_on);
      if (window.ok()) {
        if (kind == MessageKind::kLater && agent.execs_in_progress > 0)
          kind = MessageKind::kBeforeExec;
        Send(std::exchange(kind, MessageKind::kLater), std::move(window).value(), sent);
      } else {
        going_on = false;  // The program has stopped the profile itself.
      }
      next_message = steady_clock::now() + kTimeBetweenMessages;
    }
    if (!going_on) agent.process = 0;
    agent.served.Set(requests);
    if (going_on) channel.changes.WaitWhile(changes, next_message - steady_clock::now());
  }
  if (channel.settings.bursts) internal::StopBursts();
  return nullptr;
} catch (const std::bad_alloc&) {
  agent.channel->ReportProblem("the program ran out of memory");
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

// It takes none of the program's signals.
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

// The launcher keeps the live blocks, so each is sent only once.
void SampleAllocations(uint64_t interval) {
  AllocationOptions options{.interval = interval, .repeat_live_blocks = false};
  if (Check(StartAllocationSampling(options))) return;
  options.native = false;
  Check(StartAllocationSampling(options));
}

bool StartServing() {
  const Settings settings = agent.channel->settings;
  const bool was_calling = std::exchange(is_calling, true);
  bool started = Check(StartProfiling({.clock = settings.clock,
                                       .hz = settings.hz,
                                       .signal = Signal(),
                                       .name_native_code = false,
                                       .read_jit_listings = true}));
  if (started) {
    if (agent.channel->paused) Check(PauseProfiling());
    if (settings.allocation_interval != 0) SampleAllocations(settings.allocation_interval);
    if (settings.bursts) Check(internal::StartBursts(*settings.bursts, Signal()));
    agent.process = getpid();
    const std::optional<pthread_t> thread = StartOwnThread(Serve);
    started = thread && pthread_detach(*thread) == 0;
    if (!started) {
      agent.process = 0;
      agent.channel->ReportProblem("cannot start a thread");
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
  agent.channel->ReportProblem("a child was forked while the dynamic loader was busy");
  return false;
}

void StartInThisProcess() {
  const hook_support::ScopedOwnWork own_work;
  agent.process = 0;
  agent.finishing = false;
  agent.execs_in_progress = 0;
  agent.requests = agent.served.Get();
  const bool had_other_threads = agent.program_threads.exchange(1) > 1;
  ++agent.channel->agent_count;
  if (agent.channel->is_open() && (!had_other_threads || LoaderIsUsable()) && StartServing())
    AdoptThisThread();
}

}  // namespace

int Signal() { return SIGRTMAX - 5; }

bool IsRunning() { return agent.process == getpid(); }

bool IsCalling() { return is_calling; }

void Start() {
  const hook_support::ScopedOwnWork own_work;
  const char* path = std::getenv(kChannelVariable);
  const Result<Channel*> channel = Channel::Open(path != nullptr ? path : "");
  if (!channel.ok()) return;
  agent.channel = channel.value();
  // A process ends with its last thread, and ours must not hold it up.
  pthread_key_create(&agent.thread_exit_key, [](void*) { ForgetExpectedThread(); });
  StartInThisProcess();
  if (IsRunning()) Check(ArrangeVmAdapter());
  // This comes after the profiler's own handler, which has dropped the parent's profile by then.
  pthread_atfork(nullptr, nullptr, StartInThisProcess);
}

void ExpectThread() { ++agent.program_threads; }

void ForgetExpectedThread() {
  if (--agent.program_threads == 0) Finish();
}

void AdoptThisThread() {
  const hook_support::ScopedOwnWork own_work;
  pthread_setspecific(agent.thread_exit_key, &agent);
  Check(agent.channel->settings.bursts ? internal::AddThisThreadToBursts()
                                       : RegisterThisThread(kUnnamedThread));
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

}  // namespace vmp::cli::agent
