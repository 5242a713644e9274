#include "vm_profiler/cli/signal_relay.h"

#include <sys/wait.h>

#include "vm_profiler/os/raw_syscall_linux.h"

namespace vmp::cli {
namespace {

// The signals of faults are among them, since a process may send one. A real fault of our own is
// fatal even so.
sigset_t AwaitedSignals() {
  sigset_t awaited;
  sigfillset(&awaited);
  return awaited;
}

bool IsFromAProcess(const siginfo_t& info) { return info.si_code <= 0; }

}  // namespace

sigset_t SignalRelay::BlockSignals() {
  const sigset_t awaited = AwaitedSignals();
  sigset_t earlier;
  sigprocmask(SIG_BLOCK, &awaited, &earlier);
  return earlier;
}

int SignalRelay::Wait(std::chrono::nanoseconds timeout) {
  const sigset_t awaited = AwaitedSignals();
  const timespec time = internal::ToTimespec(timeout);
  siginfo_t info{};
  const int signal = std::max(sigtimedwait(&awaited, &info, &time), 0);
  if (program_ == 0) {
    if (signal == SIGTSTP) Stop(signal);
    return signal;
  }
  if (signal != 0 && IsMeantForProgram(info)) {
    info.si_code == SI_QUEUE ? sigqueue(program_, signal, info.si_value) : kill(program_, signal);
  }
  StopIfProgramHas();
  return signal;
}

bool SignalRelay::IsMeantForProgram(const siginfo_t& info) {
  const int signal = info.si_signo;
  if (signal == SIGCHLD || (signal == SIGXCPU && !IsFromAProcess(info))) return false;
  if (IsFromAProcess(info) && info.si_pid == getpid()) return false;

  // With no witness, only a terminal's signals are known to go to the group. Its hangup is an
  // exception, and goes to the session's leader.
  const bool is_from_terminal =
      !IsFromAProcess(info) && (signal != SIGHUP || getsid(0) != getpid());
  const bool was_for_group = witness_.HasAlsoHad(signal).value_or(is_from_terminal);
  const bool is_from_witness = info.si_pid != 0 && info.si_pid == witness_.process();
  if (IsFromAProcess(info) && (is_from_witness || info.si_pid == program_)) return false;
  return !was_for_group || getpgid(program_) != getpgrp();
}

// It only peeks, since the stop may be one that the engine asked for and has yet to collect.
int SignalRelay::SignalThatStoppedProgram() const {
  siginfo_t info{};
  waitid(P_PID, static_cast<id_t>(program_), &info, WSTOPPED | WNOHANG | WNOWAIT);
  return info.si_pid != 0 && info.si_code == CLD_STOPPED ? info.si_status : 0;
}

// With no witness to wake it, `vmp` follows only the stops of job control, which a shell undoes for
// the whole group.
void SignalRelay::StopIfProgramHas() {
  const int signal = SignalThatStoppedProgram();
  if (signal == 0 || (signal == SIGSTOP && witness_.process() == 0)) return;
  // If the group was stopped together, we have been stopped and continued already.
  if (sigset_t pending; sigpending(&pending) == 0 && sigismember(&pending, SIGCONT) == 1) return;
  witness_.WakeUsWhenContinued(program_);
  Stop(signal);
  witness_.NoteAwake();
}

void SignalRelay::Stop(int signal) {
  before_stopping_();
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  raise(signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  pthread_sigmask(SIG_BLOCK, &only, nullptr);
}

}  // namespace vmp::cli
