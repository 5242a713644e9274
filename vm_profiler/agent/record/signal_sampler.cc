#include "vm_profiler/agent/record/signal_sampler.h"

#include <pthread.h>

#include <cstring>

#include "vm_profiler/agent/record/connection.h"
#include "vm_profiler/agent/record/frame_chains.h"
#include "vm_profiler/agent/record/sampled_thread.h"
#include "vm_profiler/agent/record/signal_masks.h"
#include "vm_profiler/agent/record/signal_stack.h"
#include "vm_profiler/base/own_work.h"

// The C library's own name for it, which no wrapper stands in front of.
extern "C" int __sigaction(int, const struct sigaction*,  // NOLINT(*-reserved-identifier)
                           struct sigaction*) noexcept;

namespace vmp::cli::agent::signal_sampler {
namespace {

using internal::PartOf;
using internal::SignalRole;

constinit std::atomic<bool> is_installed{false};
constinit std::atomic<bool> is_withdrawn{false};
constinit std::atomic<bool> holds_signal{false};
constinit pthread_key_t thread_exit_key{};

// Invariant: the handler reads only `programs_handler`, which is one word. Linux passes the same
// three arguments whether or not SA_SIGINFO is set, so it needs no flags to go with that.
using Handler = void (*)(int, siginfo_t*, void*);
constinit std::atomic<Handler> programs_handler{nullptr};
constinit struct sigaction programs_action{};

void RememberProgramsAction(const struct sigaction& action) {
  programs_action = action;
  const bool is_handler = action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
  programs_handler = is_handler ? action.sa_sigaction : nullptr;
}

// The child of a vfork resets its signals before exec, while it still shares its parent's memory.
bool IsInVforkChild() { return IsConnected() && !IsConnectedProcess(); }

SampledThread* FindThisThread() {
  return SampledThread::Find(ThreadId{internal::RawSyscall(SYS_gettid)});
}

void OnSignal(int signal, siginfo_t* info, void* ucontext) {
  // Urgent data on a socket comes with another code.
  const bool is_from_vmp = info->si_code == POLL_IN;
  if (!is_from_vmp && !SampledThread::IsFromTimer(*info)) {
    if (const Handler handler = programs_handler) handler(signal, info, ucontext);
    return;
  }
  SampledThread* thread = is_withdrawn ? nullptr : FindThisThread();
  if (thread == nullptr) return;
  if (!IsConnected()) {
    thread->DeleteTimer();
  } else if (is_from_vmp) {
    thread->OnSignalFromVmp(ucontext);
  } else {
    thread->OnTimer(ucontext);
  }
}

// A sandbox that has been entered since may forbid the calls that releasing would take.
void OnThreadExit(void* /*value*/) {
  if (is_withdrawn) return;
  SettleThisThread();
  const ScopedSignalBlocked blocked;
  if (SampledThread* thread = FindThisThread()) thread->Release();
  ReleaseSignalStack();
}

void ReportFailure(ThreadId thread, std::string_view what, int error) {
  const char* reason = strerrordesc_np(error);
  Send(thread, EventKind::kThreadFailed,
       std::array{what, EventPart(reason != nullptr ? reason : "unknown error")});
}

}  // namespace

void Install() {
  if (is_withdrawn || pthread_key_create(&thread_exit_key, OnThreadExit) != 0) return;
  struct sigaction action{};
  __sigaction(kSampleSignal, nullptr, &action);
  RememberProgramsAction(action);
  action.sa_sigaction = OnSignal;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  sigfillset(&action.sa_mask);
  // A fault whose signal is blocked kills the process without running its crash handler.
  for (const int fault : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP})
    sigdelset(&action.sa_mask, fault);
  is_installed = holds_signal = __sigaction(kSampleSignal, &action, nullptr) == 0;
}

bool IsInstalled() { return is_installed; }

bool HoldsSignal() { return holds_signal; }

bool IsActive() { return is_installed && !is_withdrawn && IsConnected(); }

void Withdraw(std::string_view why) {
  if (IsInVforkChild() || is_withdrawn.exchange(true) || !is_installed) return;
  SampledThread::ForEach([](SampledThread& thread) { thread.DeleteTimer(); });
  Send(AgentThread::This().id, EventKind::kSignalWithdrawn, {&why, 1});
  WaitForVmp();  // It may be sending the signal too.
  __sigaction(kSampleSignal, &programs_action, nullptr);
  holds_signal = false;
}

void SampleThisThread(AgentThread& thread, SignalRole role) {
  if (!IsActive()) return;
  // Worker threads are often born with every signal blocked.
  UnblockSignalUnlessSingledOut();
  const ScopedSignalBlocked blocked;
  SampledThread* sampled = SampledThread::Find(thread.id);
  if (sampled == nullptr && ProvideSignalStack()) sampled = SampledThread::Claim(thread);
  if (sampled == nullptr) {
    ReportFailure(thread.id, "cannot map a signal stack", ENOMEM);
    return;
  }
  const hook_support::ScopedOwnWork own_work;
  if (pthread_getspecific(thread_exit_key) == nullptr)
    pthread_setspecific(thread_exit_key, &thread);
  const int failure = sampled->SetRole(role);
  // Another thread may have withdrawn just before this one made its timer.
  if (is_withdrawn) sampled->DeleteTimer();
  Send(thread.id, EventKind::kThreadAdopted, std::array{PartOf(role)});
  if (failure != 0) ReportFailure(thread.id, "cannot create a timer", failure);
  if (role == SignalRole::kEverything && !settings().waits_for_vmp) WakeVmp();
}

void SettleThisThread() {
  if (!IsActive()) return;
  const ScopedSignalBlocked blocked;
  SampledThread* thread = FindThisThread();
  if (thread == nullptr || thread->role() != SignalRole::kEverything) return;
  Send(AgentThread::This().id, EventKind::kThreadSettled,
       std::array{PartOf(thread->TakeUnsampledTime()),
                  EventPart(internal::ThisThreadName().data())});
}

void AnnounceThisThread() {
  if (const SampledThread* thread = IsActive() ? FindThisThread() : nullptr)
    Send(AgentThread::This().id, EventKind::kThreadAdopted, std::array{PartOf(thread->role())});
}

void RestartAfterFork(AgentThread& thread) {
  SampledThread::ForEach([](SampledThread& entry) { entry.Abandon(); });
  const bool has_records = thread.vm_stacks != nullptr && settings().uses_signals;
  SampleThisThread(thread, has_records ? SignalRole::kEverything : RoleForNewThread());
}

void ChangeProgramsAction(const struct sigaction* wanted, struct sigaction* previous) {
  const struct sigaction before = programs_action;
  if (wanted != nullptr && !IsInVforkChild()) RememberProgramsAction(*wanted);
  if (previous != nullptr) *previous = before;
  // Our handler cannot stand in for one that is meant to break into a system call, or to run once.
  const auto flags = static_cast<unsigned>(programs_action.sa_flags);
  if (programs_handler != nullptr && (flags & (SA_RESTART | SA_RESETHAND)) != SA_RESTART)
    Withdraw("it has a use of its own for SIGURG");
}

}  // namespace vmp::cli::agent::signal_sampler
