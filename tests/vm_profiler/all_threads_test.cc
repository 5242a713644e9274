// ProfilerOptions::sample_all_threads.
#include <unistd.h>

#include <atomic>
#include <thread>

#include "tests/support/profile_queries.h"
#include "tests/support/results.h"
#include "tests/support/stall_watch.h"
#include "tests/support/workloads.h"

namespace vmp::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

constexpr ProfilerOptions kAllThreads{.sample_all_threads = true};

std::vector<Profile::Thread> ThreadsWithId(const Profile& profile, ThreadId id) {
  std::vector<Profile::Thread> found;
  std::ranges::copy_if(profile.threads, std::back_inserter(found),
                       [id](const Profile::Thread& thread) { return thread.id == id; });
  return found;
}

double WeightOf(const Profile::Thread& thread) {
  double weight = 0;
  for (const Profile::Sample& sample : thread.samples) weight += static_cast<double>(sample.weight);
  return weight;
}

// Runs until the profiler has found the calling thread, however busy the machine is.
void SpinUntilSampled() {
  for (int tries = 0; tries < 500; ++tries) {
    SpinB(10);
    if (!ThreadsWithId(TakeSnapshot().value(), ThisThreadId()).empty()) return;
  }
  ADD_FAILURE() << "the thread was never found";
}

TEST(AllThreads, AThreadThatNeverRegistersIsSampledOnEachClock) {
  for (const Clock clock : {Clock::kCpu, Clock::kCpuTimer, Clock::kWall}) {
    StartProfiling({.clock = clock, .sample_all_threads = true}).OrAbort();
    ThreadId id{};
    int64_t time = 0;
    StallWatch watch;
    std::thread([&] {
      pthread_setname_np(pthread_self(), "a library's");
      id = ThisThreadId();
      SpinUntilSampled();
      AddMarker({.name = "found"});
      time = SpinA(200);
    }).join();
    time -= watch.Stop().count();
    const Profile profile = StopProfiling().value();

    const Tally tally = TallyOf(profile, {";SpinA;"});
    EXPECT_GT(tally.weight, std::max(0.7 * static_cast<double>(time), 0.0)) << ToString(clock);
    EXPECT_EQ(tally.complete, tally.samples);
    const std::vector<Profile::Thread> threads = ThreadsWithId(profile, id);
    ASSERT_EQ(threads.size(), 1);
    EXPECT_EQ(threads[0].name, "a library's");
    EXPECT_EQ(threads[0].markers.size(), 1);
  }
}

TEST(AllThreads, WithoutTheOptionItIsNot) {
  StartProfiling().OrAbort();
  std::thread(SpinA, 100).join();
  EXPECT_EQ(TallyOf(StopProfiling().value(), {";SpinA;"}).samples, 0);
}

TEST(AllThreads, AThreadThatRegistersLaterIsCountedOnce) {
  StartProfiling(kAllThreads).OrAbort();
  ThreadId id{};
  int64_t time = 0;
  std::thread([&] {
    id = ThisThreadId();
    SpinUntilSampled();
    const std::chrono::nanoseconds began = ThreadCpuTime();
    SpinA(100);
    RegisterThisThread("worker").OrAbort();
    SpinA(200);
    time = (ThreadCpuTime() - began).count();
  }).join();
  const std::vector<Profile::Thread> threads = ThreadsWithId(StopProfiling().value(), id);
  ASSERT_EQ(threads.size(), 1);
  EXPECT_EQ(threads[0].name, "worker");
  EXPECT_NEAR(WeightOf(threads[0]) / static_cast<double>(time), 1, 0.3);
}

TEST(AllThreads, AnUnregisteredThreadCanBeSwitchedOffAndOn) {
  StartProfiling(kAllThreads).OrAbort();
  SpinUntilSampled();
  ASSERT_THAT(SetThreadSampled(ThisThreadId(), false), IsOk());
  SpinA(100);
  EXPECT_EQ(TallyOf(TakeSnapshot().value(), {";SpinA;"}).samples, 0);
  (void)TakeSnapshot();
  ASSERT_THAT(SetThreadSampled(ThisThreadId(), true), IsOk());
  SpinUntilSampled();
  EXPECT_THAT(SetThreadSampled(ThreadId{getppid() + (1 << 22)}, false),
              FailsWith("not registered"));
  ASSERT_THAT(StopProfiling(), IsOk());
}

TEST(AllThreads, TimeThatCouldNotBeSampledIsReported) {
  StartProfiling(kAllThreads).OrAbort();
  {
    const ScopedNoInterrupts inherited_by_the_thread;
    std::thread(SpinA, 300).join();
  }
  EXPECT_THAT(StopProfiling().value().warnings, Contains(HasSubstr("CPU time is in no sample")));
}

TEST(AllThreads, ThreadsMayComeAndGoWhileProfilesStartPauseAndStop) {
  std::atomic<bool> is_done = false;
  const auto churn = [&is_done] {
    for (int i = 0; !is_done; ++i) {
      std::thread([i] {
        SpinA(i % 30);
        if (i % 3 == 0) RegisterThisThread().OrAbort();
      }).join();
    }
  };
  const std::jthread first(churn);
  const std::jthread second(churn);
  int64_t samples = 0;
  for (int round = 0; round < 20 || (samples == 0 && round < 500); ++round) {
    StartProfiling({.name_native_code = false, .sample_all_threads = true}).OrAbort();
    std::this_thread::sleep_for(std::chrono::milliseconds(40));
    PauseProfiling().OrAbort();
    ResumeProfiling().OrAbort();
    std::this_thread::sleep_for(std::chrono::milliseconds(round % 20));
    samples += TallyOfWalks(StopProfiling().value()).samples;
  }
  is_done = true;
  EXPECT_GT(samples, 0);
}

TEST(AllThreads, AForkedChildFindsItsOwnThreads) {
  StartProfiling(kAllThreads).OrAbort();
  SpinUntilSampled();
  EXPECT_EQ(RunInChild([] {
              StartProfiling(kAllThreads).OrAbort();
              SpinUntilSampled();
              return testing::Test::HasFailure() ? 1 : 0;
            }),
            0);
  ASSERT_THAT(StopProfiling(), IsOk());
}

}  // namespace
}  // namespace vmp::test
