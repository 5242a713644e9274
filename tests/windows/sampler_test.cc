// The sampler that suspends threads. The system's CPU clocks move in ticks, so bounds are loose.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <latch>
#include <thread>

#include "tests/support/command.h"
#include "tests/windows/support.h"
#include "vm_profiler/export.h"
#include "vm_profiler/sources/running_time.h"

namespace vmp::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

TEST(RunningTime, SamplesNeitherOutrunTheClockNorTakeWhatTheyMissed) {
  internal::RunningTime time(/*clock=*/0ms, /*tick=*/10ms);
  std::chrono::nanoseconds charged{};
  // The thread seems to be at work for 100 ms, but has had a CPU for only 30.
  for (int i = 0; i < 100; ++i) charged += time.TakeSample(i / 30 * 10ms, 1ms);
  EXPECT_EQ(charged, 30ms + 20ms);

  EXPECT_EQ(time.TakeSample(500ms, 1ms), 1ms);
  EXPECT_EQ(time.TakeMissed(500ms), 500ms - 51ms - 20ms);
  EXPECT_EQ(time.TakeRest(500ms), 20ms);
}

TEST(Sampler, CpuWeightsAddUpToEachFunctionsTimeAndASleepHasNone) {
  double a = 0;
  double b = 0;
  const Profile profile = ProfileOf({}, [&] {
    a = static_cast<double>(SpinA(600));
    Sleep(300);
    b = static_cast<double>(SpinB(300));
  });
  EXPECT_NEAR(TallyOf(profile).weight, a + b, 80e6);
  EXPECT_NEAR(TallyOf(profile, {kRootOfMainThread, ";main;", ";SpinA;"}).weight, a, a / 3);
  EXPECT_NEAR(TallyOf(profile, {kRootOfMainThread, ";main;", ";SpinB;"}).weight, b, b / 3);
  EXPECT_EQ(TallyOf(profile, {";NtDelayExecution;"}).samples, 0);
  EXPECT_EQ(TallyOfWalks(profile).complete, TallyOfWalks(profile).samples);
}

TEST(Sampler, TheWallClockSeesASleepAndDoesNotCutItShort) {
  std::chrono::nanoseconds slept{};
  const Profile profile = ProfileOf({.clock = Clock::kWall}, [&] {
    const auto began = std::chrono::steady_clock::now();
    Sleep(400);
    slept = std::chrono::steady_clock::now() - began;
  });
  const Tally asleep = TallyOf(profile, {kRootOfMainThread, ";main;", ";NtDelayExecution;"});
  EXPECT_GE(slept, 399ms);
  EXPECT_NEAR(asleep.weight, static_cast<double>(slept.count()), 100e6);
  EXPECT_EQ(asleep.complete, asleep.samples);
}

TEST(Sampler, TheTaskClockIsRefused) {
  EXPECT_THAT(StartProfiling({.clock = Clock::kTaskClock}).error().message,
              HasSubstr("no task clock"));
}

TEST(Sampler, DbgHelpGivesNamesLinesAndInlinedCalls) {
  int line = 0;
  const Profile profile = ProfileOf({}, [&] { line = SpinInlined(200); });
  const Tally all = TallyOf(profile, {"SpinInlined"});
  EXPECT_GT(all.samples, 10);
  const auto is_at_the_line = [&](const Profile::Sample& sample) {
    const Profile::Frame& leaf = profile[profile.FramesOf(sample.stack).back()];
    return profile[leaf.function].name == "CountDown" && std::cmp_equal(leaf.position.line, line);
  };
  EXPECT_GT(std::ranges::count_if(profile.threads.at(0).samples, is_at_the_line), all.samples / 2);
  EXPECT_TRUE(std::ranges::any_of(profile.functions, [](const Profile::Function& function) {
    return function.file.ends_with("tests/windows/support.cc");
  }));
}

// If the sampler allocated, or asked the loader, with the thread suspended, these would hang.
TEST(Sampler, AThreadIsSampledWhileItHoldsTheHeapsAndTheLoadersLocks) {
  const Profile profile = ProfileOf({.clock = Clock::kWall}, [] {
    std::array<HANDLE, 64> all{};
    const std::span heaps(all.data(), GetProcessHeaps(all.size(), all.data()));
    ThreadCpuTime();
    ULONG_PTR cookie = 0;
    internal::FindInNtdll<LONG(ULONG, ULONG*, ULONG_PTR*)>("LdrLockLoaderLock")(0, nullptr,
                                                                                &cookie);
    for (HANDLE heap : heaps) HeapLock(heap);
    SpinA(60);
    for (HANDLE heap : heaps) HeapUnlock(heap);
    internal::FindInNtdll<LONG(ULONG, ULONG_PTR)>("LdrUnlockLoaderLock")(0, cookie);
  });
  const Tally locked = TallyOf(profile, {";main;", ";SpinA;"});
  EXPECT_GT(locked.samples, 5);
  EXPECT_EQ(locked.complete, locked.samples);
}

TEST(Sampler, AFiberThatNobodyDeclaredIsWalkedToItsRootHoweverDeep) {
  const Profile profile =
      ProfileOf({.max_depth = 4096}, [] { RunOnFiber([] { Recurse(2000, [] { SpinA(200); }); }); });
  const Tally on_fiber = TallyOf(profile, {";SpinA;"});
  EXPECT_GT(on_fiber.samples, 10);
  EXPECT_EQ(on_fiber.complete, on_fiber.samples);
  EXPECT_EQ(TallyOf(profile, {";main;", ";SpinA;"}).samples, 0);
}

TEST(Sampler, ADeclaredFiberLeadsOnToItsResumer) {
  const Profile profile = ProfileOf({}, [] {
    Stack fiber;
    const ScopedResume resume(ThisThreadStacks(), fiber);
    RunOnFiber([&] {
      fiber.bounds = internal::teb::StackOf(internal::teb::This(), internal::ReadOwnWord);
      SpinA(200);
    });
  });
  const Tally on_fiber = TallyOf(profile, {";SpinA;"});
  EXPECT_GT(on_fiber.samples, 10);
  EXPECT_EQ(TallyOf(profile, {kRootOfMainThread, ";main;", ";SpinA;"}).complete, on_fiber.samples);
}

TEST(Sampler, ThreadsMayExitAtAnyMomentRegisteredOrNot) {
  const Profile profile =
      ProfileOf({.clock = Clock::kWall, .hz = 10'000, .sample_all_threads = true}, [&] {
        for (int i = 0; i < 900; ++i) {
          const auto body = [](void* registers) -> DWORD {
            if (registers != nullptr) RegisterThisThread("brief").OrAbort();
            Sleep(1);
            ExitThread(0);
          };
          const internal::Handle thread(
              CreateThread(nullptr, 0, body, i % 2 == 0 ? &i : nullptr, 0, nullptr));
          WaitForSingleObject(thread.get(), INFINITE);
        }
      });
  EXPECT_EQ(std::ranges::count(profile.threads, "brief", &Profile::Thread::name), 450);
  EXPECT_GT(TallyOf(profile, {";BaseThreadInitThunk;", ";Sleep"}).complete, 50);
}

TEST(Sampler, AllThreadsAreFoundAndTheProfilersOwnAreLeftOut) {
  std::latch started(1);
  std::jthread worker([&] {
    started.wait();
    SpinB(400);
  });
  const Profile profile = ProfileOf({.sample_all_threads = true}, [&] {
    started.count_down();
    worker.join();
  });
  const Tally spinning = TallyOf(profile, {kRootOfMainThread, ";SpinB;"});
  EXPECT_GT(spinning.weight, 200e6);
  EXPECT_EQ(spinning.complete, spinning.samples);
  for (const Profile::Thread& thread : profile.threads)
    EXPECT_FALSE(thread.name.starts_with("vmp "));
}

// Runs a plugin's function, from the DLL's load to its unload. Returns where it was loaded.
HMODULE RunPlugin(const std::filesystem::path& path, const char* function, int64_t milliseconds) {
  HMODULE plugin = LoadLibraryW(path.c_str());
  auto* work = reinterpret_cast<long (*)(long)>(
      reinterpret_cast<void (*)()>(GetProcAddress(plugin, function)));
  // On a busy machine, Wine gets to stop a thread mostly as that reads its clock. So it does so
  // rarely.
  const long turns = milliseconds > 1 ? 50'000'000 : 100'000;
  RepeatFor(milliseconds, [work, turns] { work(turns); });
  FreeLibrary(plugin);
  return plugin;
}

[[gnu::noinline]] HMODULE UseA(int64_t milliseconds) {
  return RunPlugin("tests/windows/plugin_a.dll", "WorkA", milliseconds);
}
[[gnu::noinline]] HMODULE UseB(int64_t milliseconds) {
  return RunPlugin("tests/windows/plugin_b.dll", "WorkB", milliseconds);
}

TEST(Sampler, DllsThatTakeEachOthersPlaceNeverGetEachOthersNames) {
  const Profile profile = ProfileOf({}, [] {
    for (int i = 0; i < 3; ++i) ASSERT_EQ(UseA(400), UseB(400));
    for (int i = 0; i < 40; ++i) ASSERT_EQ(UseA(1), UseB(1));
  });
  EXPECT_GT(TallyOf(profile, {";main;", "UseA", ";WorkA;"}).complete, 30);
  EXPECT_GT(TallyOf(profile, {";main;", "UseB", ";WorkB;"}).complete, 30)
      << "it has only an export";
  EXPECT_EQ(TallyOf(profile, {"UseA", ";WorkB;"}).samples, 0);
  EXPECT_EQ(TallyOf(profile, {"UseB", ";WorkA;"}).samples, 0);
}

TEST(Sampler, ADllMayBeReplacedOnceItIsUnloadedAndTheProfileSaysSo) {
  const std::filesystem::path path = NewDirectory() / u8"pl\u00fcgin \u6f22.dll";
  std::filesystem::copy_file("tests/windows/plugin_a.dll", path);
  const Profile profile = ProfileOf({}, [&] {
    RunPlugin(path, "WorkA", 1000);  // The collector has to see it while it is loaded.
    ASSERT_TRUE(CopyFileW(L"tests/windows/plugin_b.dll", path.c_str(), FALSE));
  });
  EXPECT_GT(TallyOf(profile, {";main;", ";WorkA;"}).complete, 10) << Summarize(profile);
  EXPECT_THAT(profile.warnings,
              testing::Contains(HasSubstr("pl\u00fcgin \u6f22.dll, because its file is gone")));
}

}  // namespace
}  // namespace vmp::test
