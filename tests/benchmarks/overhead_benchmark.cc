// What sampling at 1 kHz takes from threads that are 64 frames deep. A thread reads the clock in a
// loop, and adds up the gaps. Each run is a new process, and the kinds of run take turns.
// With --subject, it is one such thread, for engines.sh to record.
#include <semaphore.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <semaphore>
#include <thread>

#include "tests/benchmarks/links.h"
#include "tests/benchmarks/peers.h"
#include "tests/support/workloads.h"
#include "vm_profiler/profiler.h"
#include "vm_profiler/sources/signal/interrupt_source.h"

namespace vmp::bench {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;
using std::chrono::steady_clock;

constexpr nanoseconds kRunTime = 1s;

struct Costs {
  double taken_percent = 0;
  double other_threads_percent = 0;  // Of a core.
  double kib_per_thread = 0;
};

// Only one thread spins at a time.
nanoseconds spin_time, time_taken;

// A longer gap is another thread's turn on the core.
void Spin(const Link* /*rest*/) {
  auto last = steady_clock::now();
  for (const auto end = last + spin_time; last < end;) {
    const auto now = steady_clock::now();
    if (now - last > 500ns && now - last < 200us) time_taken += now - last;
    last = now;
  }
}

void SpinDeepFor(nanoseconds time) {
  static const std::vector<Link> kList = [] {
    std::vector<Link> list = NativeLinks();
    list.resize(64);
    list.push_back({Spin});
    return list;
  }();
  spin_time = time;
  RunList(kList.data());
}

nanoseconds ProcessCpuTime() { return std::clock() * 1us; }

double Percent(nanoseconds part, nanoseconds whole) { return 100.0 * part / whole; }

Costs Unprofiled() {
  SpinDeepFor(100ms);
  time_taken = {};
  const nanoseconds others_before = ProcessCpuTime() - test::ThreadCpuTime();
  SpinDeepFor(kRunTime);
  return {Percent(time_taken, kRunTime),
          Percent(ProcessCpuTime() - test::ThreadCpuTime() - others_before, kRunTime)};
}

Costs EmptyHandler() {
  std::signal(SIGPROF, [](int) {});
  const auto clock =
      internal::MakeTaskClock({internal::OsThread::This(), SIGPROF, 1ms, 1ms}).value();
  clock->Start();
  return Unprofiled();
}

Costs Ours() {
  RegisterThisThread().OrAbort();
  StartProfiling({.clock = Clock::kTaskClock}).OrAbort();
  return Unprofiled();
}

Costs Gperftools() {
  setenv("CPUPROFILE_FREQUENCY", "1000", 1);
  if (Peer<int(const char*)>("libprofiler.so.0", "ProfilerStart")("/dev/null") == 0) std::abort();
  return Unprofiled();
}

double ResidentKibibytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1024;
}

// The threads take turns, and the rest sleep. A first lap leaves out their first interrupts.
template <int kThreads>
Costs OursOn() {
  const nanoseconds run_time = std::max<nanoseconds>(kRunTime, kThreads * 4ms);
  // The threads outlast this function.
  static std::array<sem_t, kThreads> turns;
  static sem_t done;
  sem_init(&done, 0, 0);
  std::atomic<int64_t> spinners_time = 0;
  for (sem_t& turn : turns) {
    sem_init(&turn, 0, 0);
    std::thread([&] {
      RegisterThisThread().OrAbort();
      for (nanoseconds last = test::ThreadCpuTime();
           sem_post(&done) == 0 && sem_wait(&turn) == 0;) {
        SpinDeepFor(run_time / kThreads);
        const nanoseconds now = test::ThreadCpuTime();
        spinners_time += (now - std::exchange(last, now)).count();
      }
    }).detach();
    sem_wait(&done);
  }
  const auto lap = [&] {
    time_taken = {};
    for (sem_t& turn : turns) {
      sem_post(&turn);
      sem_wait(&done);
    }
    return ProcessCpuTime() - test::ThreadCpuTime() - nanoseconds(spinners_time);
  };
  StartProfiling({.clock = Clock::kTaskClock}).OrAbort();
  const nanoseconds others_before = lap();
  const nanoseconds others = lap() - others_before;
  return {Percent(time_taken, run_time), Percent(others, run_time)};
}

// Each thread goes round its ring.
Costs Memory() {
  constexpr int kThreads = 20;
  StartProfiling({.hz = 10'000, .name_native_code = false}).OrAbort();
  double before = 0;
  static std::binary_semaphore has_run(0);
  for (int i = -1; i < kThreads; ++i) {
    std::thread([] {
      RegisterThisThread().OrAbort();
      SpinDeepFor(50ms);
      has_run.release();
      pause();
    }).detach();
    has_run.acquire();
    TakeSnapshot().value();
    if (i < 0) before = ResidentKibibytes();
  }
  return {.kib_per_thread = (ResidentKibibytes() - before) / kThreads};
}

void Report() {
  const std::array<std::pair<const char*, Costs (*)()>, 9> kinds = {{
      {"not profiled", Unprofiled},
      {"an empty handler", EmptyHandler},
      {"vm_profiler", Ours},
      {"gperftools", Gperftools},
      {"vm_profiler, 1 thread", OursOn<1>},
      {"vm_profiler, 10 threads", OursOn<10>},
      {"vm_profiler, 100 threads", OursOn<100>},
      {"vm_profiler, 1,000 threads", OursOn<1000>},
      {"vm_profiler, full rings", Memory},
  }};
  constexpr size_t kRounds = 9;
  using Runs = std::array<Costs, kRounds>;
  auto* runs = static_cast<Runs*>(mmap(nullptr, sizeof(Runs) * kinds.size(), PROT_READ | PROT_WRITE,
                                       MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  for (size_t round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < kinds.size(); ++i) {
      if (test::RunInChild([&] { return runs[i][round] = kinds[i].second(), 0; }) != 0)
        std::abort();
    }
  }
  for (size_t i = 0; i < kinds.size(); ++i) {
    const auto median = [&](double Costs::* field) {
      std::ranges::sort(runs[i], {}, field);
      return runs[i][kRounds / 2].*field;
    };
    if (kinds[i].second == Memory) {
      std::printf("%-28s %.0f KiB a thread\n", kinds[i].first, median(&Costs::kib_per_thread));
    } else {
      std::printf("%-28s %.2f%% taken, and %.2f%% of a core on other threads\n", kinds[i].first,
                  median(&Costs::taken_percent), median(&Costs::other_threads_percent));
    }
  }
}

nanoseconds ParentCpuTime() {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(getppid(), &clock) != 0 || clock_gettime(clock, &time) != 0) std::abort();
  return time.tv_sec * 1s + time.tv_nsec * 1ns;
}

// The first stretch leaves out the time that vmp takes to read this program's files.
void ReportAsSubject() {
  SpinDeepFor(500ms);
  time_taken = {};
  const nanoseconds before = ParentCpuTime();
  SpinDeepFor(kRunTime);
  std::printf("%.2f %.2f\n", Percent(time_taken, kRunTime),
              Percent(ParentCpuTime() - before, kRunTime));
}

}  // namespace
}  // namespace vmp::bench

int main(int argc, char** /*argv*/) {
  argc > 1 ? vmp::bench::ReportAsSubject() : vmp::bench::Report();
}
