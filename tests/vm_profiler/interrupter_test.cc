#include "vm_profiler/interrupter.h"

#include <poll.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "tests/support/results.h"
#include "tests/support/workloads.h"
#include "vm_profiler/sources/task_clock_estimate.h"
#include "vm_profiler/sources/time_ledger.h"

namespace vmp {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

struct Counter : InterruptListener {
  void OnInterrupt(const Context&, nanoseconds weight) override {
    ++interrupts;
    time += weight.count();
    thread = ThisThreadId();
    errno = EDOM;  // The interrupted code must not see this.
  }
  void OnUnseenTime(Unseen, nanoseconds unseen) override { time += unseen.count(); }
  void OnFailure(const Error& error) override { failure = error.message; }

  std::atomic<int> interrupts{0};
  std::atomic<int64_t> time{0};
  std::atomic<ThreadId> thread{};
  std::string failure;
};

size_t OpenDescriptors() {
  return static_cast<size_t>(
      std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
}

class Interrupter : public testing::Test {
 protected:
  Interrupter() { interrupter.RegisterThisThread(counter).OrAbort(); }

  Counter counter;
  ThreadInterrupter interrupter;
};

TEST_F(Interrupter, EachThreadGetsItsOwnCallbackAndCanBeSwitchedOff) {
  ASSERT_THAT(interrupter.Start({}), IsOk());
  Counter other;
  ThreadId other_id{};
  std::jthread([&] {
    other_id = ThisThreadId();
    interrupter.RegisterThisThread(other).OrAbort();
    test::SpinA(50);
  }).join();
  EXPECT_GT(other.interrupts, 5);
  EXPECT_EQ(other.thread, other_id);
  EXPECT_THAT(interrupter.SetEnabled(other_id, true), FailsWith("is not registered"));

  std::jthread([&, id = ThisThreadId()] { interrupter.SetEnabled(id, false).OrAbort(); }).join();
  counter.interrupts = 0;
  test::SpinA(30);
  EXPECT_EQ(counter.interrupts, 0);
  ASSERT_THAT(interrupter.SetEnabled(ThisThreadId(), true), IsOk());
  test::SpinA(50);
  EXPECT_GT(counter.interrupts, 5);
}

TEST_F(Interrupter, TimeAddsUpToCpuTimeAtAnyRate) {
  for (const Clock clock : {Clock::kCpu, Clock::kCpuTimer}) {
    for (const uint32_t hz : {100U, 1000U, 10'000U}) {
      counter.time = 0;
      ASSERT_THAT(interrupter.Start({clock, hz}), IsOk());
      const int64_t spent = test::SpinA(100) + test::MakeSystemCalls(50);
      interrupter.Stop();
      EXPECT_NEAR(static_cast<double>(counter.time), static_cast<double>(spent), 1e9 / hz + 5e6)
          << ToString(clock) << " at " << hz;
    }
  }
}

TEST_F(Interrupter, OneHertzFires) {
  ASSERT_THAT(interrupter.Start({Clock::kWall, 1}), IsOk());
  while (counter.interrupts == 0) poll(nullptr, 0, 100);
  EXPECT_GE(counter.time, nanoseconds(1s).count());
}

TEST_F(Interrupter, RefusesWhatItCannotDo) {
  EXPECT_THAT(interrupter.Start({.hz = 0}), FailsWith("from 1 to 10000 Hz, not 0"));
  EXPECT_THAT(interrupter.Start({.hz = 1'000'000}), FailsWith("from 1 to 10000 Hz"));
  for (const int signal : {-1, SIGKILL, SIGSEGV, 32, 65}) {
    EXPECT_THAT(interrupter.Start({.signal = signal}), FailsWith("cannot be used for sampling"));
  }
  std::signal(SIGUSR2, [](int) {});
  EXPECT_THAT(interrupter.Start({.signal = SIGUSR2}), FailsWith("already has a handler"));
  EXPECT_THAT(interrupter.RegisterThisThread(counter), FailsWith("already registered"));
  ASSERT_THAT(interrupter.Start({}), IsOk());
  EXPECT_THAT(interrupter.Start({}), FailsWith("already running"));
  EXPECT_THAT(ThreadInterrupter().Start({}), FailsWith("already running"));
}

TEST_F(Interrupter, IgnoresSignalsThatItDidNotAskFor) {
  ASSERT_THAT(interrupter.Start({Clock::kCpuTimer, 1}), IsOk());
  for (int i = 0; i < 100; ++i) raise(SIGPROF);
  EXPECT_LE(counter.interrupts, 1);
  interrupter.Stop();
  raise(SIGPROF);  // With the default action, this would end the test.
}

TEST_F(Interrupter, KeepsErrno) {
  ASSERT_THAT(interrupter.Start({Clock::kWall, 10'000}), IsOk());
  errno = ERANGE;
  while (counter.interrupts < 100) {
  }
  EXPECT_EQ(errno, ERANGE);
}

TEST_F(Interrupter, ABlockedRealTimeSignalDoesNotOverflowItsQueue) {
  EXPECT_EQ(0, test::RunInChild([this] {
              rlimit limit{};
              getrlimit(RLIMIT_SIGPENDING, &limit);
              limit.rlim_cur = 500;
              setrlimit(RLIMIT_SIGPENDING, &limit);
              interrupter.Start({Clock::kCpu, 10'000, SIGRTMIN + 3}).value();
              {
                const ScopedNoInterrupts guard;
                test::SpinA(200);
              }
              // Far more than were ever queued, so the source went on after the guard.
              while (counter.interrupts < 200) test::SpinA(1);
              return 0;
            }));
}

TEST_F(Interrupter, HoldsNoDescriptorOnceItHasFired) {
  const size_t before = OpenDescriptors();
  ASSERT_THAT(interrupter.Start({}), IsOk());
  while (counter.interrupts < 3) test::SpinA(1);
  EXPECT_EQ(OpenDescriptors(), before);
}

TEST_F(Interrupter, AThreadThatGetsNoTimerIsToldAndItsTimeCounted) {
  EXPECT_EQ(0, test::RunInChild([this] {
              interrupter.UnregisterThisThread();
              interrupter.Start({Clock::kCpuTimer}).value();
              const rlimit none{0, 0};
              setrlimit(RLIMIT_SIGPENDING, &none);
              interrupter.RegisterThisThread(counter).OrAbort();
              test::SpinA(20);
              interrupter.Stop();
              const bool told = counter.failure.starts_with("cannot create a timer");
              return told && counter.time >= nanoseconds(19ms).count() ? 0 : 1;
            }));
}

TEST_F(Interrupter, TheCpuClockLeavesSleepersAlone) {
  ASSERT_THAT(interrupter.Start({Clock::kCpu, 10'000}), IsOk());
  const std::jthread busy([] { test::SpinA(50); });
  EXPECT_EQ(poll(nullptr, 0, 50), 0);
}

TEST_F(Interrupter, TheGuardAndTheRetryHelperProtectBlockingCalls) {
  ASSERT_THAT(interrupter.Start({Clock::kWall, 1000}), IsOk());
  EXPECT_EQ(poll(nullptr, 0, 10'000), -1);
  {
    const ScopedNoInterrupts outer;
    {
      const ScopedNoInterrupts inner;
    }
    EXPECT_EQ(poll(nullptr, 0, 50), 0);
  }
  EXPECT_GE(counter.time, nanoseconds(49ms).count()) << "the guarded time is still counted";

  int attempts = 0;
  EXPECT_EQ(0, RetryIfInterrupted([&] {
              ++attempts;
              return poll(nullptr, 0, 100);
            }));
  EXPECT_LE(attempts, 2);
  EXPECT_EQ(RetryIfInterrupted([] { return close(-1); }), -1);
  EXPECT_EQ(errno, EBADF);
}

TEST_F(Interrupter, StopWaitsForACallbackThatIsRunning) {
  struct Slow : InterruptListener {
    void OnInterrupt(const Context&, nanoseconds) override {
      running = true;
      poll(nullptr, 0, 50);
      running = false;
    }
    std::atomic<bool> running{false};
  } slow;
  const std::jthread thread([&](const std::stop_token& stop) {
    interrupter.RegisterThisThread(slow).OrAbort();
    while (!stop.stop_requested()) test::SpinA(1);
  });
  ASSERT_THAT(interrupter.Start({Clock::kCpuTimer}), IsOk());
  while (!slow.running) std::this_thread::yield();
  interrupter.Stop();
  EXPECT_FALSE(slow.running);
}

TEST_F(Interrupter, KeepsTheHostsSignalStackAndProvidesOneOtherwise) {
  const auto signal_stack_after_registering = [this](void* own) {
    stack_t stack{.ss_sp = own, .ss_size = 1 << 16};
    std::jthread([&] {
      if (own != nullptr) sigaltstack(&stack, nullptr);
      interrupter.RegisterThisThread(counter).OrAbort();
      sigaltstack(nullptr, &stack);
    }).join();
    return stack.ss_sp;
  };
  std::vector<char> own(1 << 16);
  EXPECT_EQ(signal_stack_after_registering(own.data()), own.data());
  EXPECT_NE(signal_stack_after_registering(nullptr), nullptr);
}

TEST(TaskClockEstimate, ReadsTheClockOnlyAfterAnIrregularPeriodAndNowAndThen) {
  internal::TaskClockEstimate estimate(1ms);
  std::chrono::nanoseconds wall_time = 1h;
  std::chrono::nanoseconds cpu_time{};
  int reads = 0;
  const auto run = [&](std::chrono::nanoseconds running, std::chrono::nanoseconds asleep = {}) {
    cpu_time += running;
    wall_time += running + asleep;
    return estimate.AtInterrupt(wall_time, [&] { return ++reads, cpu_time; }) - cpu_time;
  };
  for (int i = 0; i < 80; ++i) EXPECT_EQ(run(1ms), 0ms);
  EXPECT_EQ(reads, 10);
  EXPECT_EQ(run(1ms), 0ms);
  EXPECT_EQ(run(3ms), 0ms);  // Two periods ended in the kernel.
  EXPECT_EQ(run(1ms, 5ms), 0ms);
  EXPECT_EQ(run(100us), 0ms);  // The last signal was held up.
  // A hypervisor takes a tenth of the time.
  for (int i = 0; i < 100; ++i) EXPECT_LT(run(900us, 100us), 1ms);
}

TEST(TimeLedger, KernelTimeIsNeverChargedToTheNextSample) {
  internal::TimeLedger ledger(0ms, 300us, 1ms);
  EXPECT_EQ(ledger.TakeOnePeriod(300us).weight, 1ms);
  const auto [weight, unseen] = ledger.TakeOnePeriod(10'300us);
  EXPECT_EQ(weight, 1ms);
  EXPECT_EQ(unseen, 9ms);
  EXPECT_EQ(ledger.TakeOnePeriod(10'800us).weight, 500us) << "time stolen from the machine";
}

TEST(TimeLedger, ATimersLateSignalCarriesItsOverruns) {
  internal::TimeLedger ledger(0ms, 1ms, 1ms);
  EXPECT_EQ(ledger.TakeAll(4100us).weight, 4ms);
  EXPECT_EQ(ledger.TakeAll(7900us).weight, 4ms);
  EXPECT_EQ(ledger.TakeWholePeriods(10'500us), 2ms);
}

}  // namespace
}  // namespace vmp
