// The host's own signals, threads and children, and a system that refuses us things.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/hazards/hazard.h"

namespace vmp::test {
namespace {

using namespace std::chrono_literals;

constexpr std::array kCpuClocks = {Clock::kCpu, Clock::kCpuTimer};

// For the calling thread, and those that it starts.
void Deny(uint32_t system_call) {
  std::array<sock_filter, 4> filter = {
      {{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
       {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, system_call},
       {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM},
       {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
  const sock_fprog program{filter.size(), filter.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

int WaitFor(pid_t child) {
  int status = -1;
  RetryIfInterrupted([&] { return waitpid(child, &status, 0); });
  return status;
}

// Descriptors, and mappings of perf events and signal stacks.
int64_t CountResources() {
  std::ifstream maps("/proc/self/maps");
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}) +
         std::count(std::istreambuf_iterator(maps), {}, '\n');
}

HAZARD(Sandbox, WithPerfEventsDeniedTheCpuTimerTakesOver) {
  Deny(SYS_perf_event_open);
  const Profile profile = ProfileOf({}, [] { SpinA(200); });
  EXPECT_EQ(profile.clock, Clock::kCpuTimer);
  EXPECT_GT(TallyOf(profile, {"SpinA"}).complete, 5);
  EXPECT_THAT(StartProfiling({.clock = Clock::kTaskClock}), FailsWith("cannot open a perf event"));
}

HAZARD(Sandbox, WithEveryTimerDeniedStartingFails) {
  Deny(SYS_perf_event_open);
  Deny(SYS_timer_create);
  EXPECT_THAT(StartProfiling(), FailsWith("cannot create a timer"));
}

HAZARD(Sandbox, WithFilesDeniedAfterAFirstProfileStacksAreStillNamed) {
  ProfileOf({}, [] {});
  Deny(SYS_openat);
  Deny(SYS_process_vm_readv);
  EXPECT_GT(TallyOf(ProfileOf({}, [] { SpinA(200); }), {";main;", "SpinA"}).complete, 5);
}

HAZARD(Sandbox, ThreadsPastThePendingSignalLimitAreReportedAndTheirTimeKept) {
  constexpr int kThreads = 20;
  const Profile profile = ProfileOf({.clock = Clock::kCpuTimer}, [] {
    const rlimit none{0, 0};
    ASSERT_EQ(setrlimit(RLIMIT_SIGPENDING, &none), 0);
    for (int i = 0; i < kThreads; ++i) {
      std::jthread([] {
        RegisterThisThread().OrAbort();
        SpinB(10);
      }).join();
    }
    SpinA(200);
  });
  const auto has_no_timer = [](const Profile::Thread& thread) {
    return thread.failure.starts_with("cannot create a timer");
  };
  EXPECT_EQ(std::ranges::count_if(profile.threads, has_no_timer), kThreads);
  EXPECT_GT(TallyOf(profile, {"[unsampled]"}).weight, 0.8 * kThreads * 10e6);
  EXPECT_GT(TallyOf(profile, {"SpinA"}).complete, 5);
}

HAZARD(Signals, AHostWithItsOwnSigprofKeepsItsTicks) {
  static std::atomic<int> ticks = 0;
  std::signal(SIGPROF, [](int) { ++ticks; });
  const itimerval every_10_ms{{0, 10'000}, {0, 10'000}};
  setitimer(ITIMER_PROF, &every_10_ms, nullptr);
  EXPECT_THAT(StartProfiling(), FailsWith("already has a handler"));

  // The kernel charges this timer at its own ticks, of which a thread on a busy machine misses
  // many.
  const auto spin_until_ticked = [] {
    ticks = 0;
    for (int round = 0; round < 30 && ticks <= 10; ++round) SpinA(100);
    EXPECT_GT(ticks, 10);
  };
  const Profile profile =
      ProfileOf({.signal = SIGRTMIN + 1, .name_native_code = false}, spin_until_ticked);
  EXPECT_GT(TallyOf(profile).complete, 5);
  spin_until_ticked();
}

TEST(Signals, TheHostsCrashHandlerAndItsDeathAreItsOwn) {
  const auto crash = [] {
    ProfileOf({.hz = 10'000}, [] {
      SpinA(10);
      *static_cast<volatile char*>(
          mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1;
    });
    return 0;
  };
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  EXPECT_EQ(WTERMSIG(RunInChild(crash)), SIGSEGV);
  EXPECT_EQ(WEXITSTATUS(RunInChild([&] {
              std::signal(SIGSEGV, [](int) { _exit(42); });
              return crash();
            })),
            42);
}

// A signal may still be pending when its profile stops, or when the next one has begun.
HAZARD(Signals, OneThatArrivesAfterTheStopHarmsNothing) {
  const std::jthread busy([](const std::stop_token& stop) {
    RegisterThisThread().OrAbort();
    while (!stop.stop_requested()) SpinB(1);
  });
  for (int i = 0; i < 500; ++i) {
    const ScopedNoInterrupts blocked;
    const Profile profile = ProfileOf(
        {.clock = i % 2 == 0 ? Clock::kWall : Clock::kCpu, .hz = 10'000, .name_native_code = false},
        [] { SpinA(1); });
    for (const Profile::Thread& thread : profile.threads) {
      ASSERT_TRUE(thread.id != ThisThreadId() || thread.counts.interrupts == 0);
      for (const Profile::Sample& sample : thread.samples) ASSERT_LE(sample.time, profile.duration);
    }
  }
}

HAZARD(Signals, AThreadThatBlocksThemAllHasItsTimeReportedAndGivenToNoOther) {
  int64_t spent = 0;
  const Profile profile = ProfileOf({}, [&spent] {
    const std::jthread deaf([] {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, nullptr);
      RegisterThisThread().OrAbort();
      SpinB(300);
    });
    spent = SpinA(100);
  });
  EXPECT_GT(TallyOf(profile, {"[unsampled]"}).weight, 250e6);
  EXPECT_EQ(TallyOf(profile, {"SpinB"}).samples, 0);
  EXPECT_LT(TallyOf(profile, {"SpinA"}).weight, static_cast<double>(spent) + 50e6);
}

HAZARD(Signals, ANaiveRetryOfPollIsNeverInterruptedOnACpuClock) {
  for (const Clock clock : kCpuClocks) {
    ProfileOf({.clock = clock, .hz = 10'000, .name_native_code = false}, [] {
      const std::jthread busy([] {
        RegisterThisThread().OrAbort();
        SpinA(200);
      });
      EXPECT_EQ(poll(nullptr, 0, 200), 0);
    });
  }
}

// The kernel starts a fork over if a signal arrives during it, so a fast timer could starve it.
HAZARD(Children, AForkThatOutlastsTheIntervalFinishes) {
  const std::vector<char> memory(size_t{256} << 20, 1);
  for (const Clock clock : {Clock::kCpu, Clock::kCpuTimer, Clock::kWall}) {
    ProfileOf({.clock = clock, .hz = 10'000, .name_native_code = false}, [&] {
      for (int i = 0; i < 10; ++i) EXPECT_EQ(RunInChild([&] { return memory.back() - 1; }), 0);
    });
  }
}

// The program that it runs fails if any signal is blocked, and dies of any that is pending.
HAZARD(Children, NoSignalOrMaskFollowsAnExec) {
  static const std::array<const char*, 5> kArguments = {"/bin/grep", "-q", "^SigBlk:.0*$",
                                                        "/proc/self/status"};
  auto* const* arguments = const_cast<char* const*>(kArguments.data());
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  for (const Clock clock : {Clock::kCpu, Clock::kCpuTimer, Clock::kWall}) {
    const ProfilerOptions options{.clock = clock, .hz = 10'000, .name_native_code = false};
    const auto exec = [&] { return execv(arguments[0], arguments); };
    ProfileOf(options, [&] {
      for (int i = 0; i < 50; ++i) {
        pid_t child = 0;
        ASSERT_EQ(posix_spawn(&child, arguments[0], nullptr, nullptr, arguments, environ), 0);
        ASSERT_EQ(WaitFor(child), 0);
        child = vfork();  // NOLINT(bugprone-unsafe-functions)
        if (child == 0) _exit(exec());
        ASSERT_EQ(WaitFor(child), 0);
        ASSERT_EQ(RunInChild(exec), 0);
        ASSERT_EQ(RunInChild([&] { return ProfileOf(options, exec), 1; }), 0) << ToString(clock);
      }
    });
  }
}

HAZARD(Threads, ThoseThatEnterAndLeaveTheVmHaveScriptFramesOnlyWithin) {
  static constexpr std::array<char, 4> kBytecode{};
  ProcessCodeMap()
      .Add({{Address::Of(kBytecode.data()), 4}, {"script"}, Tier::kInterpreted})
      .value();
  const Profile profile = ProfileOf({.hz = 10'000}, [] {
    const std::jthread visitor([] {
      RepeatFor(400ms, [] {
        RegisterThisThread().OrAbort();
        SpinB(1);
        {
          const ScopedInterpretedFrame frame(ThisThreadStacks().current(), kBytecode.data());
          SpinA(1);
        }
        UnregisterThisThread();
      });
    });
    SpinB(100);
  });
  EXPECT_GT(TallyOf(profile, {"SpinA"}).samples, 5);
  EXPECT_EQ(TallyOf(profile, {"script", "SpinA"}).complete, TallyOf(profile, {"SpinA"}).samples);
  EXPECT_GT(TallyOf(profile, {"SpinB"}).complete, 5);
  EXPECT_EQ(TallyOf(profile, {"script", "SpinB"}).samples, 0);
}

HAZARD(Threads, ThousandsThatEndInEveryWayLeakNothing) {
  const auto run = [](int count) {
    return ProfileOf({.hz = 10'000, .name_native_code = false}, [count] {
      for (int i = 0; i < count; ++i) {
        std::thread([way = i % 4] {
          RegisterThisThread("way " + std::to_string(way)).OrAbort();
          if (way == 0) UnregisterThisThread();
          if (way == 1) pthread_exit(nullptr);
          if (way == 2) pthread_cancel(pthread_self());
          pthread_testcancel();
        }).join();
      }
    });
  };
  run(100);
  const int64_t before = CountResources();
  const Profile profile = run(4000);
  EXPECT_LT(CountResources(), before + 50);
  EXPECT_EQ(std::ranges::count(profile.threads, "way 2", &Profile::Thread::name), 1000);
}

}  // namespace
}  // namespace vmp::test
