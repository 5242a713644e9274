#include <malloc.h>

#include <thread>

#include "tests/support/profile_queries.h"
#include "tests/support/results.h"
#include "tests/support/workloads.h"
#include "vm_profiler/sources/packed_labels.h"

namespace vmp::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::Pair;

TEST(Labels, IsolatesThatShareAThreadEachGetTheirOwnProfile) {
  std::array<int64_t, 10> spent{};
  const Profile profile = ProfileOf({}, [&spent] {
    Stack& stack = ThisThreadStacks().current();
    for (size_t request = 0; request < spent.size(); ++request) {
      const std::string id = std::to_string(request);
      const ScopedLabel outer(stack, "isolate", "a");
      const ScopedLabel label(stack, "request", id);
      spent[request] = SpinA(15);
      const ScopedLabel inner(stack, "isolate", "b");
      spent[request] += SpinB(15);
      AddMarker({"in b"});
    }
  });
  const Profile a = CutToLabel(profile, "isolate", "a");
  const Profile b = CutToLabel(profile, "isolate", "b");
  EXPECT_GT(TallyOf(a, {";SpinA;"}).samples, 10);
  EXPECT_EQ(TallyOf(a, {";SpinA;"}).weight, TallyOf(profile, {";SpinA;"}).weight);
  EXPECT_EQ(TallyOf(b, {";SpinB;"}).weight, TallyOf(profile, {";SpinB;"}).weight);
  EXPECT_EQ(std::ranges::count(a.functions, "SpinB", &Profile::Function::name), 0);
  EXPECT_EQ(a.threads[0].markers.size(), 0);
  EXPECT_EQ(b.threads[0].markers.size(), 10);
  EXPECT_NEAR(TallyOf(CutToLabel(profile, "request", "7")).weight, static_cast<double>(spent[7]),
              12e6);
  EXPECT_EQ(CutToLabel(profile, "isolate", "c").threads.size(), 0);
}

TEST(Labels, ACoroutineHasItsOwnAndItsResumers) {
  ThreadStacks thread;
  Stack coroutine;
  const std::string long_value(1000, 'x');
  const ScopedLabel outer(thread.own, "isolate", "a");
  const ScopedLabel inner(coroutine, "request", long_value);
  const auto labels = [&thread] {
    std::array<char, internal::kMaxPackedLabelsSize> packed{};
    return internal::UnpackLabels(std::span(packed).first(internal::PackLabels(thread, packed)));
  };
  EXPECT_THAT(labels(), ElementsAre(Pair("isolate", "a")));
  const ScopedResume resume(thread, coroutine);
  EXPECT_THAT(labels(), ElementsAre(Pair("isolate", "a"), Pair("request", std::string(255, 'x'))));
}

[[gnu::noinline]] void MarkFromHere() {
  const ScopedMarker marker("interval", "detail", /*with_stack=*/true);
  std::this_thread::sleep_for(5ms);
}

TEST(Markers, HaveTheirTimesStacksAndThreads) {
  AddMarker({"before the start"});
  const Profile profile = ProfileOf({}, [] {
    MarkFromHere();
    PauseProfiling().OrAbort();
    AddMarker({"paused"});
    ResumeProfiling().OrAbort();
    std::jthread([] { AddMarker({"instant"}); });
  });
  ASSERT_EQ(profile.threads.size(), 2);
  std::map<std::string, Profile::Marker> markers;
  for (const Profile::Thread& thread : profile.threads) {
    ASSERT_EQ(thread.markers.size(), 1);
    markers[thread.markers[0].name] = thread.markers[0];
  }
  const Profile::Marker& interval = markers.at("interval");
  EXPECT_EQ(interval.detail, "detail");
  EXPECT_GE(interval.end.value_or(0ms) - interval.start, 5ms);
  EXPECT_THAT(StackText(profile, interval.stack),
              testing::ContainsRegex(";main;.*MarkFromHere\\(\\);([^;]* \\[inlined\\];)?$"));
  EXPECT_EQ(markers.at("instant").end, std::nullopt);
  EXPECT_EQ(markers.at("instant").stack, StackIndex::kNone);
  EXPECT_GE(markers.at("instant").start, interval.end);
}

std::vector<int64_t> Levels(const Profile& profile) {
  std::vector<int64_t> levels;
  for (const auto& point : profile.counters.at("heap").points) levels.push_back(point.value);
  return levels;
}

TEST(Counters, EachProfileBeginsWithTheLatestLevel) {
  SetCounter("heap", 1, CounterUnit::kBytes);
  StartProfiling().OrAbort();
  SetCounter("heap", 5, CounterUnit::kBytes);
  const Profile first = TakeSnapshot().value();
  SetCounter("heap", 3, CounterUnit::kBytes);
  const Profile second = StopProfiling().value();
  EXPECT_THAT(Levels(first), ElementsAre(1, 5));
  EXPECT_THAT(Levels(second), ElementsAre(5, 3));
  EXPECT_EQ(second.counters.at("heap").unit, CounterUnit::kBytes);
}

TEST(Snapshots, NoSampleIsLostOrRepeatedBetweenWindows) {
  UnregisterThisThread();
  StartProfiling({.clock = Clock::kCpu, .hz = 5000, .name_native_code = false}).OrAbort();
  std::atomic<int64_t> spent = 0;
  std::jthread busy([&spent] {
    RegisterThisThread().OrAbort();
    spent = SpinA(500);
  });
  std::vector<Profile> windows;
  while (spent == 0) {
    windows.push_back(TakeSnapshot().value());
    std::this_thread::sleep_for(1ms);
  }
  busy.join();
  windows.push_back(StopProfiling().value());

  Profile::Counts counts;
  uint64_t kept = 0;
  double weight = 0;
  for (size_t i = 0; i < windows.size(); ++i) {
    for (const Profile::Thread& thread : windows[i].threads) counts += thread.counts;
    kept += static_cast<uint64_t>(TallyOfWalks(windows[i]).samples);
    weight += TallyOf(windows[i]).weight;
    EXPECT_TRUE(i == 0 ||
                windows[i].start_time == windows[i - 1].start_time + windows[i - 1].duration);
  }
  EXPECT_GT(windows.size(), 20);
  EXPECT_EQ(kept + counts.lost_to_full_buffer + counts.lost_to_overload, counts.interrupts);
  EXPECT_NEAR(weight, static_cast<double>(spent), 10e6);
}

// Each round has code and a label that no other has.
void RunUniqueCode(int rounds) {
  static int count = 0;
  for (int round = 0; round < rounds; ++round) {
    const std::string name = std::to_string(++count) + std::string(20'000, 'x');
    const RegionId id = ProcessCodeMap().Add({{Address::Of(&SpinA), 128}, {name}}).value();
    const ScopedLabel label(ThisThreadStacks().current(), "request", name);
    SpinA(2);
    ProcessCodeMap().Remove(id).OrAbort();
  }
}

TEST(Snapshots, MemoryLevelsOffWithWindowsAndInAFlightRecorder) {
  for (const auto keep_last : {0ms, 50ms}) {
    RegisterThisThread().OrAbort();
    StartProfiling({.hz = 2000, .keep_last = keep_last, .name_native_code = false}).OrAbort();
    const auto memory_after = [keep_last](int windows) {
      for (int i = 0; i < windows; ++i) {
        RunUniqueCode(20);
        if (keep_last == 0ms) TakeSnapshot().value();
      }
      return mallinfo2().uordblks;
    };
    const size_t early = memory_after(3);
    // Keeping the names of 400 rounds would take over 8 MB.
    EXPECT_LT(memory_after(20), early + (size_t{3} << 20));
    StopProfiling().value();
  }
}

TEST(FlightRecorder, KeepsOnlyTheLastStretch) {
  const Profile profile = ProfileOf({.keep_last = 200ms}, [] {
    SetCounter("heap", 9);
    AddMarker({"old"});
    SpinB(100);
    SpinA(400);
  });
  EXPECT_EQ(profile.duration, 200ms);
  EXPECT_EQ(TallyOf(profile, {";SpinB;"}).samples, 0);
  EXPECT_GT(TallyOf(profile, {";SpinA;"}).samples, 0);
  // The oldest sample stands for the time before it, which may reach back past the cut.
  const auto oldest = static_cast<double>(profile.threads[0].samples.at(0).weight);
  EXPECT_LT(TallyOf(profile).weight - oldest, 205e6);
  EXPECT_EQ(profile.threads[0].markers.size(), 0);
  EXPECT_THAT(Levels(profile), ElementsAre(9));
}

TEST(CpuUse, AWallProfileTellsRunningFromWaiting) {
  std::chrono::nanoseconds spent{};
  const Profile profile = ProfileOf({Clock::kWall}, [&spent] {
    spent = SpinA(100) * 1ns;
    std::this_thread::sleep_for(400ms);
  });
  std::chrono::nanoseconds running{};
  for (const Profile::Sample& sample : profile.threads[0].samples) running += sample.cpu_time;
  EXPECT_THAT(running, testing::AllOf(testing::Gt(80ms), testing::Lt(spent + 100ms)));
}

TEST(CpuUse, TimeWithTheSignalBlockedIsNotTakenForTheKernels) {
  int64_t spent = 0;
  const Profile profile = ProfileOf({}, [&spent] {
    std::jthread([&spent] {
      RegisterThisThread().OrAbort();
      const ScopedNoInterrupts guard;
      spent = SpinA(200);
      UnregisterThisThread();
    });
  });
  EXPECT_NEAR(TallyOf(profile, {";[unsampled];"}).weight, static_cast<double>(spent), 10e6);
}

}  // namespace
}  // namespace vmp::test
