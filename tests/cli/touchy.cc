// Usage: touchy STEP...
// A program that does what profilers tend to break or to miss. It does each step in turn, and exits
// with 1 as soon as it notices anything that an unprofiled run would not.
#include <alloca.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <source_location>
#include <span>
#include <thread>

#include "tests/cli/seccomp.h"
#include "tests/support/workloads.h"

namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;
using vmp::test::SpinA;
using vmp::test::SpinB;

void Expect(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::cerr << "touchy: noticed something at line " << where.line() << '\n';
  _exit(1);
}

// Prints what a program could tell a profiler by, after it has run for long enough to be sampled.
void Inspect(bool with_handlers) {
  SpinA(100);
  for (const char* kind : {"task", "fd"}) {
    const std::filesystem::directory_iterator entries(std::string("/proc/self/") + kind);
    std::cout << kind << ' ' << std::distance(entries, {}) << '\n';
  }
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("SigBlk") || line.starts_with("SigIgn") || line.starts_with("TracerPid") ||
        (with_handlers && line.starts_with("SigCgt")))
      std::cout << line << '\n';
  }
  struct sigaction action{};
  stack_t stack{};
  Expect(sigaction(SIGURG, nullptr, &action) == 0 && action.sa_handler == SIG_DFL);
  Expect(sigaltstack(nullptr, &stack) == 0 && stack.ss_flags == SS_DISABLE);
}

[[gnu::noinline]] void BeneathLargeFrame(size_t bytes, int64_t milliseconds) {
  void* room = alloca(bytes);
  asm volatile("" : : "r"(room) : "memory");
  SpinB(milliseconds);
  asm volatile("" : : "r"(room) : "memory");
}

[[gnu::noinline]] void TakePageFaults(int64_t milliseconds) {
  constexpr size_t kSize = size_t{1} << 20;
  const auto end = vmp::test::ThreadCpuTime() + std::chrono::milliseconds(milliseconds);
  while (vmp::test::ThreadCpuTime() < end) {
    auto* pages = static_cast<volatile char*>(
        mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    for (size_t at = 0; at < kSize; at += 4096) pages[at] = 1;
    munmap(const_cast<char*>(pages), kSize);
  }
}

// Each read is far shorter than a tick, and the computing in between must get none of its time.
[[gnu::noinline]] void ReadAndComputeInTurn() {
  const int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
  std::vector<char> buffer(size_t{4} << 20);
  std::chrono::nanoseconds in_reads{};
  const auto start = vmp::test::ThreadCpuTime();
  for (auto now = start; now < start + 2s; now = vmp::test::ThreadCpuTime()) {
    for (int i = 0; i < 8; ++i)
      Expect(read(zeros, buffer.data(), buffer.size()) == std::ssize(buffer));
    in_reads += vmp::test::ThreadCpuTime() - now;
    SpinA(1);
  }
  std::cout << in_reads / 1ms << '\n';
}

void ReadBeneathLargeFrame() {
  void* room = alloca(100 << 10);
  asm volatile("" : : "r"(room) : "memory");
  ReadAndComputeInTurn();
  asm volatile("" : : "r"(room) : "memory");
}

void UseSignalStackOf(size_t size) {
  auto* pages = static_cast<char*>(
      mmap(nullptr, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages, 4096, PROT_NONE);
  const stack_t stack{.ss_sp = pages + 4096, .ss_size = size};
  // Some CPUs need more than this, and the kernel then refuses.
  if (sigaltstack(&stack, nullptr) != 0) return;
  stack_t now{};
  Expect(sigaltstack(nullptr, &now) == 0 && now.ss_sp == stack.ss_sp && now.ss_size == size);
}

void BlockAndAwaitEverySignal() {
  sigset_t all;
  sigset_t mask;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  const int signals = signalfd(-1, &all, SFD_NONBLOCK);
  SpinA(300);
  sigprocmask(SIG_BLOCK, nullptr, &mask);
  Expect(sigismember(&mask, SIGURG) == 1);
  signalfd_siginfo info{};
  const timespec at_once{};
  Expect(read(signals, &info, sizeof info) < 0 && sigtimedwait(&all, nullptr, &at_once) < 0);
}

void HandleUrgentData() {
  static volatile sig_atomic_t count = 0;
  std::signal(SIGURG, [](int) { count = count + 1; });
  SpinA(300);
  Expect(count == 0 && raise(SIGURG) == 0 && count == 1);
}

void BreakIntoReadByUrgentSignal() {
  struct sigaction action{};
  action.sa_handler = [](int) {};
  std::array<int, 2> ends{};
  Expect(sigaction(SIGURG, &action, nullptr) == 0 && pipe(ends.data()) == 0);
  const std::jthread breaker([reader = pthread_self()](const std::stop_token& stop) {
    for (int tries = 0; !stop.stop_requested(); std::this_thread::sleep_for(10ms))
      Expect(++tries < 500 && pthread_kill(reader, SIGURG) == 0);
  });
  char byte = 0;
  Expect(read(ends[0], &byte, 1) < 0 && errno == EINTR);
}

// Each round leaves a busy stretch for a sleep, from the same frame.
void SpinAndSleepInTurn() {
  for (int round = 0; round < 10; ++round) {
    SpinA(5);
    usleep(60'000);
  }
}

// Other threads are always running, or being stopped, as this one calls exec.
void ExecAmongThreads() {
  const char* rounds = std::getenv("ROUNDS");
  const int left = rounds != nullptr ? std::stoi(rounds) : 40;
  if (left == 0) return;
  setenv("ROUNDS", std::to_string(left - 1).c_str(), 1);
  for (int i = 0; i < 6; ++i) std::thread(SpinB, 60'000).detach();
  SpinA(10);
  execl("/proc/self/exe", "touchy", "exec_among_threads", nullptr);
}

void EnterSandbox() {
  for (const uint32_t call :
       {uint32_t{SYS_timer_create}, uint32_t{SYS_timer_delete}, uint32_t{SYS_openat}})
    Expect(vmp::test::Forbid(call, SECCOMP_RET_KILL_PROCESS));
  std::jthread(SpinB, 300).join();
}

// The kernel does not restart epoll_wait after a stop.
void WaitInEpoll() {
  const int nothing = epoll_create1(0);
  for (int round = 0; round < 5; ++round) {
    epoll_event event{};
    const auto start = steady_clock::now();
    Expect(epoll_wait(nothing, &event, 1, 100) == 0);
    Expect(steady_clock::now() - start >= 100ms && steady_clock::now() - start < 2s);
  }
}

void BecomeDaemon() {
  if (fork() != 0) _exit(0);
  setsid();
  if (fork() != 0) _exit(0);
}

void SpinInSignalHandler() {
  static std::array<char, size_t{64} << 10> memory;
  const stack_t stack{.ss_sp = memory.data(), .ss_size = memory.size()};
  struct sigaction action{};
  action.sa_handler = [](int) { SpinB(400); };
  action.sa_flags = SA_ONSTACK;
  Expect(sigaltstack(&stack, nullptr) == 0 && sigaction(SIGUSR1, &action, nullptr) == 0);
  raise(SIGUSR1);
}

void StartThreadsOneAfterAnother() {
  for (int i = 0; i < 100; ++i) std::jthread(SpinB, 4).join();
}

// Goes on to the next CPU that the process could use at first, and stays there.
void MoveToNextCpu() {
  static const cpu_set_t allowed = [] {
    cpu_set_t set;
    Expect(sched_getaffinity(0, sizeof set, &set) == 0);
    return set;
  }();
  auto cpu = static_cast<size_t>(sched_getcpu());
  do {
    cpu = (cpu + 1) % CPU_SETSIZE;
  } while (!CPU_ISSET(cpu, &allowed));
  cpu_set_t only{};
  CPU_SET(cpu, &only);
  Expect(sched_setaffinity(0, sizeof only, &only) == 0);
}

// The records of these switches take up whatever room in a ring was too little for a sample.
void LeaveTheCpuOften() {
  for (int i = 0; i < 3000; ++i) usleep(1);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string_view, void (*)()> steps = {
      {"a", [] { SpinA(300); }},
      {"b", [] { SpinB(100); }},
      {"forever", [] { SpinA(60'000); }},
      {"say", [] { std::cout << getpid() << '\n'
                             << std::flush; }},
      {"listen", [] { std::cin.get(); }},
      {"worker", [] { std::thread(SpinB, 60'000).detach(); }},
      {"threads", StartThreadsOneAfterAnother},
      {"child", [] { vmp::test::RunInChild([] { return SpinB(300) > 0 ? 0 : 1; }); }},
      {"daemon", BecomeDaemon},
      {"raw_exit", [] { syscall(SYS_exit_group, 0); }},
      {"inspect", [] { Inspect(/*with_handlers=*/false); }},
      {"inspect_handlers", [] { Inspect(/*with_handlers=*/true); }},
      {"medium", [] { BeneathLargeFrame(40 << 10, 600); }},
      {"deep", [] { BeneathLargeFrame(300 << 10, 600); }},
      {"handler", SpinInSignalHandler},
      {"reads", ReadAndComputeInTurn},
      {"deep_reads", ReadBeneathLargeFrame},
      {"faults", [] { TakePageFaults(600); }},
      {"small_stack", [] { UseSignalStackOf(2048); }},
      {"await_all", BlockAndAwaitEverySignal},
      {"urgent", HandleUrgentData},
      {"break_in", BreakIntoReadByUrgentSignal},
      {"naps", SpinAndSleepInTurn},
      {"exec_among_threads", ExecAmongThreads},
      {"sandbox", EnterSandbox},
      {"epoll", WaitInEpoll},
      {"next_cpu", MoveToNextCpu},
      {"switches", LeaveTheCpuOften},
  };
  for (const char* step : std::span(argv, static_cast<size_t>(argc)).subspan(1)) steps.at(step)();
}
