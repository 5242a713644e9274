// Statistical tests. The work is measured in CPU time, so the bounds hold on a busy machine.
#include <gtest/gtest.h>
#include <poll.h>

#include <algorithm>
#include <thread>

#include "tests/support/profile_queries.h"
#include "tests/support/stall_watch.h"
#include "tests/support/workloads.h"

namespace vmp::test {
namespace {

// Time for which the machine stood still may be charged to any function, or to none. Returns that
// as a share of `spent`, but never so much that a function may lose all of its weight.
double Allowance(std::chrono::nanoseconds stalled, double spent) {
  return std::min(static_cast<double>(stalled.count()) / spent, 0.5);
}

class EachClock : public testing::TestWithParam<Clock> {
 protected:
  void SetUp() override {
    const Result<Clock> started = ThreadInterrupter().Start({GetParam()});
    if (!started.ok() && GetParam() == Clock::kTaskClock) GTEST_SKIP() << started.error().message;
  }
  static double Weight(const Profile& profile, const std::string& frame) {
    return TallyOf(profile, {';' + frame + ';'}).weight;
  }
};

TEST_P(EachClock, TimeOfThreeToOneGetsWeightsOfThreeToOne) {
  // On a busy machine, elapsed time is more than CPU time by a factor that varies.
  const auto measure = [](int64_t (*spin)(int64_t), int64_t milliseconds) {
    const auto start = std::chrono::steady_clock::now();
    const int64_t cpu_time = spin(milliseconds);
    return static_cast<double>(
        GetParam() == Clock::kWall ? (std::chrono::steady_clock::now() - start).count() : cpu_time);
  };
  double a = 0;
  double b = 0;
  StallWatch watch;
  const Profile profile = ProfileOf({GetParam()}, [&] {
    for (int round = 0; round < 4; ++round) {
      a += measure(SpinA, 300);
      b += measure(SpinB, 100);
    }
  });
  const std::chrono::nanoseconds stalled = watch.Stop();
  EXPECT_EQ(profile.clock, GetParam());
  EXPECT_NEAR(Weight(profile, "SpinB") / Weight(profile, "SpinA") / (b / a), 1,
              0.1 + Allowance(stalled, b));
  EXPECT_NEAR(TallyOf(profile).weight / (a + b), 1, 0.05);
}

class EachCpuClock : public EachClock {};

TEST_P(EachCpuClock, SystemCallsAreNeverChargedToABystander) {
  double bystander = 0;
  double caller = 0;
  StallWatch watch;
  const Profile profile = ProfileOf({GetParam()}, [&] {
    // Each stretch loses what follows its last tick, and a busy machine leaves few ticks.
    for (int round = 0; round < 3; ++round) {
      caller += static_cast<double>(MakeSystemCalls(500));
      bystander += static_cast<double>(SpinA(250));
    }
  });
  const std::chrono::nanoseconds stalled = watch.Stop();
  EXPECT_NEAR(Weight(profile, "SpinA") / bystander, 1, 0.15 + Allowance(stalled, bystander));
  EXPECT_NEAR(
      Weight(profile, GetParam() == Clock::kTaskClock ? "[kernel]" : "MakeSystemCalls") / caller, 1,
      0.15 + Allowance(stalled, caller));
}

TEST_P(EachCpuClock, ThreadsBornLaterGetTheirOwnShare) {
  std::array<double, 4> spent{};
  const Profile profile = ProfileOf({GetParam()}, [&] {
    std::vector<std::jthread> threads;
    threads.reserve(spent.size());
    for (size_t i = 0; i < spent.size(); ++i) {
      threads.emplace_back([&spent, i] {
        RegisterThisThread(std::to_string(i)).OrAbort();
        spent[i] = static_cast<double>(SpinA(50 * static_cast<int64_t>(i + 1)));
      });
    }
  });
  ASSERT_EQ(profile.threads.size(), 1 + spent.size());
  for (const Profile::Thread& thread : std::span(profile.threads).subspan(1)) {
    double weight = 0;
    for (const Profile::Sample& sample : thread.samples)
      weight += static_cast<double>(sample.weight);
    EXPECT_NEAR(weight / spent[std::stoul(thread.name)], 1, 0.1);
  }
}

TEST_P(EachCpuClock, ThreadsShorterThanTheIntervalAreSeen) {
  double spent = 0;
  const Profile profile = ProfileOf({GetParam(), 100}, [&] {
    for (int i = 0; i < 500; ++i) {
      std::jthread([&spent] {
        RegisterThisThread().OrAbort();
        spent += static_cast<double>(SpinA(3));
      });
    }
  });
  // About 150 of the threads are charged 10 ms each, with a standard deviation of 7%.
  EXPECT_NEAR(TallyOf(profile).weight / spent, 1, 0.4);
  EXPECT_GT(Weight(profile, "SpinA"), 0);
}

TEST(DefaultClock, ChargesTheKernelsTimeToItsCallerUnderANote) {
  double bystander = 0;
  double caller = 0;
  StallWatch watch;
  const Profile profile = ProfileOf({}, [&] {
    for (int round = 0; round < 8; ++round) {
      caller += static_cast<double>(MakeSystemCalls(100));
      bystander += static_cast<double>(SpinA(50));
    }
  });
  const std::chrono::nanoseconds stalled = watch.Stop();
  if (profile.clock != Clock::kTaskClock) GTEST_SKIP() << "perf events are denied";
  EXPECT_NEAR(TallyOf(profile, {";main;", ";MakeSystemCalls;", "[kernel];"}).weight / caller, 1,
              0.15 + Allowance(stalled, caller));
  EXPECT_NEAR(TallyOf(profile, {";SpinA;"}).weight / bystander, 1,
              0.15 + Allowance(stalled, bystander));
  EXPECT_NEAR(TallyOf(profile).weight / (caller + bystander), 1, 0.02);
}

TEST(WallClock, ChargesSleepToTheSleeper) {
  const Profile profile = ProfileOf({Clock::kWall}, [] {
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(300);
    while (std::chrono::steady_clock::now() < end) poll(nullptr, 0, 10);
  });
  EXPECT_GT(TallyOf(profile, {";poll;"}).weight, 250e6);
}

std::string NameOf(const testing::TestParamInfo<Clock>& clock) {
  std::string name(ToString(clock.param));
  std::ranges::replace(name, ' ', '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(, EachClock,
                         testing::Values(Clock::kCpuTimer, Clock::kTaskClock, Clock::kWall),
                         NameOf);
INSTANTIATE_TEST_SUITE_P(, EachCpuClock, testing::Values(Clock::kCpuTimer, Clock::kTaskClock),
                         NameOf);

}  // namespace
}  // namespace vmp::test
