// Whatever lock the program holds when it is sampled, nothing waits for it.
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <malloc.h>

#include <random>
#include <thread>

#include "codemap/layouts.h"
#include "tests/hazards/hazard.h"

namespace vmp::test {
namespace {

using namespace std::chrono_literals;

std::jthread SampledThread(const char* name, const std::function<void()>& work) {
  return std::jthread([=] {
    RegisterThisThread(name).OrAbort();
    RepeatFor(400ms, work);
  });
}

int64_t WalksOn(const Profile& profile, std::string_view name) {
  const auto thread = std::ranges::find(profile.threads, name, &Profile::Thread::name);
  if (thread == profile.threads.end()) return 0;
  return std::ranges::count_if(thread->samples, [](const Profile::Sample& sample) {
    return sample.quality != Profile::Sample::Quality::kNoStack;
  });
}

Region RegionAt(size_t index) {
  return {{Address(0x10'0000 + 16 * index), 16},
          {"a function with the number " + std::to_string(index)},
          Tier::kBaseline,
          UnwindTableBuilder().Add(CodeOffset{0}, layouts::AtEntry()).Build().value()};
}

HAZARD(Locks, ThreadsInsideTheLoaderAndLibgccAreSampled) {
  const Profile profile = ProfileOf({.hz = 5000}, [] {
    const std::array threads = {
        SampledThread("iterates",
                      [] {
                        for (int i = 0; i < 100; ++i)
                          dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return 0; }, nullptr);
                      }),
        SampledThread("unwinds",
                      [] {
                        std::array<void*, 32> frames{};
                        backtrace(frames.data(), frames.size());
                      }),
        SampledThread("loads",
                      [] { dlclose(dlopen("tests/support/plugin_gcc_bfd.so", RTLD_NOW)); })};
  });
  for (const char* name : {"iterates", "unwinds", "loads"})
    EXPECT_GT(WalksOn(profile, name), 0) << name;
}

HAZARD(Locks, AChildThatWasForkedDuringAStartOrAStopStillFreesDeadRegions) {
  const std::jthread restarter([](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      StartProfiling({.clock = Clock::kNone, .name_native_code = false}).OrAbort();
      StopProfiling().value();
    }
  });
  const auto keeps_dead_region = [] {
    const RegionId id = ProcessCodeMap().Add(RegionAt(0)).value();
    ProcessCodeMap().Remove(id).OrAbort();
    for (size_t i = 1; i < 100; ++i) ProcessCodeMap().Add(RegionAt(i)).value();
    return ProcessCodeMap().Describe({id}) ? 1 : 0;
  };
  for (int i = 0; i < 500; ++i) ASSERT_EQ(RunInChild(keeps_dead_region), 0) << i;
}

HAZARD(Locks, AChildThatWasForkedDuringTheFirstCallCanMakeItsOwn) {
  const auto use_within_five_seconds = [] {
    alarm(5);
    return ProcessCodeMap().Add(RegionAt(0)).ok() ? 0 : 1;
  };
  const auto race_first_call_with_fork = [&] {
    const std::jthread first_caller([] { ProcessCodeMap(); });
    return RunInChild(use_within_five_seconds) == 0 ? 0 : 1;
  };
  for (int i = 0; i < 300; ++i) ASSERT_EQ(RunInChild(race_first_call_with_fork), 0) << i;
}

HAZARD(Locks, ThreadsThatChangeTheCodeMapAreSampledAndOtherCodeStillResolves) {
  const auto churn = [](size_t index) {
    ProcessCodeMap().Remove(ProcessCodeMap().Add(RegionAt(index)).value()).OrAbort();
  };
  const Profile profile = ProfileOf({.hz = 5000}, [&] {
    const std::array threads = {SampledThread("first", [&] { churn(1); }),
                                SampledThread("second", [&] { churn(2); })};
    SpinA(400);
  });
  EXPECT_GT(WalksOn(profile, "first"), 0);
  EXPECT_GT(WalksOn(profile, "second"), 0);
  const Tally stable = TallyOf(profile, {"SpinA"});
  EXPECT_GT(stable.samples, 20);
  EXPECT_EQ(stable.complete, stable.samples);
}

HAZARD(Locks, ForkedChildrenProfileThemselvesWhateverOtherThreadsHeld) {
  ProfileOf({.name_native_code = false}, [] {
    const std::jthread busy([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        RegisterThisThread().OrAbort();
        ProcessCodeMap().Add(RegionAt(1)).value();
        AddMarker({.name = "marker"});
        TakeSnapshot().value();
        UnregisterThisThread();
      }
    });
    const auto child = [] {
      ProcessCodeMap().Add(RegionAt(2)).value();
      return ProfileOf({.name_native_code = false}, [] {}).threads.size() == 1 ? 0 : 1;
    };
    for (int i = 0; i < 200; ++i) ASSERT_EQ(RunInChild(child), 0) << i;
  });
}

// The VM calls us under a lock that its fork handler takes.
void ForkBesideAVmsLock() {
  static std::mutex jit;
  pthread_atfork([] { jit.lock(); }, [] { jit.unlock(); }, [] { jit.unlock(); });
  ProfileOf({.name_native_code = false}, [] {
    const std::jthread compiler([](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(200us)) {
        const std::lock_guard lock(jit);
        std::this_thread::sleep_for(200us);
        ProcessCodeMap().Add(RegionAt(0)).value();
        AddMarker({.name = "compiled"});
      }
    });
    const auto child = [] { return ProcessCodeMap().Add(RegionAt(1)).ok() ? 0 : 1; };
    for (int i = 0; i < 100; ++i) ASSERT_EQ(RunInChild(child), 0) << i;
  });
}

HAZARD(Locks, AVmsForkHandlerMayBeOlderThanOurs) { ForkBesideAVmsLock(); }

HAZARD(Locks, AVmsForkHandlerMayBeNewerThanOurs) {
  ProfileOf({.name_native_code = false}, [] {});
  ForkBesideAVmsLock();
}

HAZARD(Locks, TheHostMayCallUsWhileItHoldsTheLoadersLock) {
  ProfileOf({.name_native_code = false}, [] {
    const std::jthread loader([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        void* plugin = dlopen("tests/support/plugin_gcc_bfd.so", RTLD_NOW);
        TakeSnapshot().value();
        dlclose(plugin);
      }
    });
    const auto call_us = [](dl_phdr_info*, size_t, void*) {
      std::this_thread::sleep_for(1ms);
      ProcessCodeMap().Add(RegionAt(0)).value();
      RegisterThisThread().OrAbort();
      AddMarker({.name = "marker", .with_stack = true});
      TakeSnapshot().value();
      return 1;
    };
    for (int i = 0; i < 100; ++i) {
      dl_iterate_phdr(call_us, nullptr);
      std::this_thread::sleep_for(1ms);
    }
  });
}

// A list that is scanned at each removal would take 100 times as long for 10 times the regions.
HAZARD(Regions, RemovalInAnyOrderTakesAboutNLogN) {
  using Ids = std::vector<RegionId>;
  const auto time_for = [](size_t count, void (*reorder)(Ids&)) {
    const auto start = ThreadCpuTime();
    Ids ids;
    ids.reserve(count);
    for (size_t i = 0; i < count; ++i) ids.push_back(ProcessCodeMap().Add(RegionAt(i)).value());
    reorder(ids);
    for (const RegionId id : ids) ProcessCodeMap().Remove(id).OrAbort();
    return ThreadCpuTime() - start;
  };
  ProfileOf({.name_native_code = false}, [&] {
    for (void (*reorder)(Ids&) : {+[](Ids&) {}, +[](Ids& ids) { std::ranges::reverse(ids); },
                                  +[](Ids& ids) { std::ranges::shuffle(ids, std::mt19937(1)); }}) {
      EXPECT_LT(time_for(100'000, reorder), 50 * time_for(10'000, reorder));
    }
  });
}

HAZARD(Regions, AMillionThatComeAndGoLeaveMemoryWhereItWas) {
  const auto bytes_in_use_after = [](size_t count) {
    ProfileOf({.name_native_code = false}, [count] {
      for (size_t i = 0; i < count; ++i)
        ProcessCodeMap().Remove(ProcessCodeMap().Add(RegionAt(i)).value()).OrAbort();
    });
    return mallinfo2().uordblks + mallinfo2().hblkhd;
  };
  const size_t before = bytes_in_use_after(1000);
  EXPECT_LT(bytes_in_use_after(1'000'000), before + (size_t{1} << 20));
}

}  // namespace
}  // namespace vmp::test
