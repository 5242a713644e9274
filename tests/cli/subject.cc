// Usage: subject STEP...
// A program for `vmp record` to profile. It does each step in turn, and then returns 0.
#include <link.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <map>
#include <thread>

#include "tests/support/workloads.h"

namespace {

using vmp::test::SpinA;
using vmp::test::SpinB;

// Like Node: it tidies up, and then dies by the signal.
void HandleLikeNode() {
  for (const int number : {SIGINT, SIGTERM}) {
    std::signal(number, [](int caught) {
      std::signal(caught, SIG_DFL);
      raise(caught);
    });
  }
}

void RunThreadWithSignalsBlocked() {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const std::jthread thread([] {
    pthread_setname_np(pthread_self(), "worker");
    SpinB(300);
  });
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

void ForkWhileAnotherThreadHoldsTheLoadersLock() {
  static std::atomic<int> stage = 0;
  const std::jthread holder([] {
    dl_iterate_phdr(
        [](dl_phdr_info*, size_t, void*) {
          stage = 1;
          // It lets go by itself, since the fork may have to wait for the profiler's own look.
          std::this_thread::sleep_for(std::chrono::milliseconds(5));
          return 1;
        },
        nullptr);
  });
  while (stage == 0) std::this_thread::yield();
  if (vmp::test::RunInChild([] { return 0; }) != 0) std::abort();
}

void ResetEverything() {
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  __sysv_signal(SIGURG, SIG_DFL);
  close_range(3, ~0U, 0);
}

sigset_t CountedSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGRTMIN);
  sigaddset(&signals, SIGRTMIN + 1);
  return signals;
}

void BlockCountedSignals() {
  const sigset_t signals = CountedSignals();
  sigprocmask(SIG_BLOCK, &signals, nullptr);
}

// Prints how many of the first signal come before the second.
void CountSignals() {
  const sigset_t signals = CountedSignals();
  int count = 0;
  for (int taken = 0; taken != SIGRTMIN + 1; taken = sigwaitinfo(&signals, nullptr))
    count += taken == SIGRTMIN ? 1 : 0;
  std::cout << count;
}

}  // namespace

int main(int argc, char** argv) {
  int next = 1;
  const std::map<std::string_view, std::function<void()>> steps = {
      {"a", [] { SpinA(300); }},
      {"b", [] { SpinB(300); }},
      {"forever", [] { SpinA(60'000); }},
      {"say", [] { std::cout << getpid() << '\n'
                             << std::flush; }},
      {"listen", [] { std::cin.get(); }},
      {"thread", RunThreadWithSignalsBlocked},
      {"handle", HandleLikeNode},
      {"block", BlockCountedSignals},
      {"count", CountSignals},
      {"stop", [] { raise(SIGSTOP); }},
      {"reset", ResetEverything},
      {"fork", [] { vmp::test::RunInChild([] { return SpinB(300) > 0 ? 0 : 1; }); }},
      {"locked_fork", ForkWhileAnotherThreadHoldsTheLoadersLock},
      {"exec", [&] { execl(argv[0], argv[0], argv[next], nullptr); }},
      {"bad_exec", [] { execlp("no such program", "x", nullptr); }},
      {"exit", [] { std::exit(3); }},
      {"_exit", [] { _exit(4); }},
      {"pthread_exit", [] { pthread_exit(nullptr); }},
      {"crash", [] { raise(SIGSEGV); }},
  };
  while (next < argc) steps.at(argv[next++])();
}
