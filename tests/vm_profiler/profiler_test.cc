#include "vm_profiler/profiler.h"

#include <csignal>
#include <thread>

#include "tests/support/profile_queries.h"
#include "tests/support/results.h"
#include "tests/support/workloads.h"
#include "vm_profiler/sources/thread_sampler.h"
#include "vm_profiler/target/local_target.h"

namespace vmp::test {
namespace {

// Makes the profile call the test's SpinA by another name, as if it were generated code.
RegionId NameSpinA(const std::string& name) {
  return ProcessCodeMap().Add({{Address::Of(&SpinA), 128}, {name}}).value();
}

TEST(Profiler, SaysWhenACallMakesNoSense) {
  EXPECT_THAT(StopProfiling(), FailsWith("no profile is running"));
  EXPECT_THAT(PauseProfiling(), FailsWith("no profile is running"));
  EXPECT_THAT(StartProfiling({.hz = 0}), FailsWith("rate must be"));
  EXPECT_THAT(StartProfiling({.max_depth = 0}), FailsWith("max_depth"));
  EXPECT_THAT(StartProfiling({.buffer_bytes = SIZE_MAX}), FailsWith("buffer_bytes"));
  ASSERT_THAT(StartProfiling(), IsOk());
  EXPECT_THAT(StartProfiling(), FailsWith("already running"));
  EXPECT_THAT(StopProfiling(), IsOk());
}

TEST(Profiler, KnowsCodeFromBeforeTheStartAndKeepsTheNamesOfDeadCode) {
  NameSpinA("first");
  const Profile profile = ProfileOf({}, [] {
    SpinA(100);
    const RegionId second = NameSpinA("second");
    SpinA(100);
    ProcessCodeMap().Remove(second).OrAbort();
  });
  EXPECT_GT(TallyOf(profile, {";main;", ";first [baseline];"}).samples, 10);
  EXPECT_GT(TallyOf(profile, {";main;", ";second [baseline];"}).samples, 10);
  EXPECT_EQ(TallyOf(profile, {"[unknown]"}).samples, 0);
}

TEST(Profiler, RecordsNothingWhilePausedOrSwitchedOff) {
  int64_t spent = 0;
  const Profile profile = ProfileOf({}, [&spent] {
    PauseProfiling().OrAbort();
    PauseProfiling().OrAbort();
    SpinB(50);
    std::jthread([] { ResumeProfiling().OrAbort(); }).join();
    ResumeProfiling().OrAbort();
    spent = SpinA(100);
    SetThreadSampled(ThisThreadId(), false).OrAbort();
    SpinB(50);
    SetThreadSampled(ThisThreadId(), true).OrAbort();
    UnregisterThisThread();
    SpinB(50);
  });
  EXPECT_GT(TallyOf(profile, {";SpinA;"}).samples, 10);
  EXPECT_EQ(TallyOf(profile, {";SpinB;"}).samples, 0);
  EXPECT_LT(TallyOf(profile).weight, static_cast<double>(spent) + 40e6);
}

TEST(Profiler, KeepsADeepStackAndMarksItAsCut) {
  const Profile profile = ProfileOf({.hz = 250}, [] { Recurse(5000, [] { SpinA(100); }); });
  const Tally cut = TallyOf(profile, {";[too deep];vmp::test::Recurse(", ";SpinA;"});
  EXPECT_GT(cut.samples, 10);
  EXPECT_EQ(cut.complete, 0);
  EXPECT_EQ(TallyOf(profile, {";main;", ";SpinA;"}).samples, 0);
}

TEST(Profiler, WorkFinishesWhenASampleTakesLongerThanTheInterval) {
  const Profile profile = ProfileOf({Clock::kWall, 10'000, 0, 20'000, size_t{64} << 20}, [] {
    Recurse(15'000, [] {
      for (int i = 0; i < 100'000'000; ++i) asm volatile("");
    });
  });
  const Profile::Counts counts = profile.threads[0].counts;
  EXPECT_GT(counts.lost_to_overload, 0);
  EXPECT_EQ(static_cast<uint64_t>(TallyOfWalks(profile).samples) + counts.lost_to_full_buffer +
                counts.lost_to_overload,
            counts.interrupts);
  EXPECT_GT(TallyOf(profile, {";[lost samples];"}).weight, 0);
}

TEST(ThreadSampler, AFullRingDropsWholeSamplesCountsThemAndRecovers) {
  CodeMap code;
  internal::LocalTarget process;
  internal::Discovery discovery(process, code);
  const ThreadStacks stacks;
  internal::Doorbell doorbell;
  const ProfilerOptions options{.max_depth = 4, .buffer_bytes = 512};
  internal::SampleQueue queue(options, doorbell);
  internal::ThreadSampler sampler(discovery, ThisThreadId(), queue, options);
  const auto take_and_drain = [&](int count) {
    for (int i = 0; i < count; ++i) {
      sampler.TakeSample({}, stacks, std::chrono::nanoseconds(7), /*is_kernel_time=*/false);
      std::this_thread::sleep_for(std::chrono::microseconds(10));
    }
    uint64_t kept = 0;
    for (internal::TakenSample sample(options.max_depth); queue.ring().readable_size() > 0;
         ++kept) {
      queue.ring().Pop(sample);
      EXPECT_EQ(sample.facts.weight.count(), 7);
      EXPECT_EQ(sample.frames.size(), 1);
    }
    return kept;
  };
  EXPECT_EQ(take_and_drain(25), 10);
  const Profile::Counts counts = queue.TakeCounts();
  EXPECT_EQ(counts.lost_to_full_buffer, 15);
  EXPECT_EQ(counts.interrupts, 25);
  EXPECT_EQ(queue.TakeStacklessTime(internal::Stackless::kLost).count(), 15 * 7);
  EXPECT_EQ(take_and_drain(5), 5);
  EXPECT_EQ(queue.TakeCounts().lost_to_full_buffer, 0);
}

TEST(Profiler, AForkedChildProfilesItselfAlone) {
  const Profile parent = ProfileOf({}, [] {
    const std::jthread other([] {
      RegisterThisThread().OrAbort();
      SpinA(100);
    });
    for (int i = 0; i < 3; ++i) {
      EXPECT_EQ(0, RunInChild([] {
                  const Profile child = ProfileOf({}, [] { SpinB(50); });
                  const bool alone =
                      child.threads.size() == 1 && child.threads[0].id == ThisThreadId();
                  return alone && TallyOf(child, {";SpinB;"}).samples > 0 ? 0 : 1;
                }));
    }
  });
  EXPECT_GT(TallyOf(parent, {";SpinA;"}).samples, 0);
  EXPECT_EQ(TallyOf(parent, {";SpinB;"}).samples, 0);
}

TEST(Profiler, AProgramMayExitWithoutStopping) {
  const int status = RunInChild([]() -> int {
    RegisterThisThread().OrAbort();
    StartProfiling({.hz = 10'000}).OrAbort();
    SpinA(20);
    std::exit(7);
  });
  EXPECT_EQ(WEXITSTATUS(status), 7);
}

TEST(Profiler, TheHandlerNeedsUnderTwoKibBeyondTheKernelsFrame) {
  // The signal stack's use, by a handler that does nothing and by the profiler's.
  const auto deepest_use = [](const std::function<void()>& work) {
    std::vector<uint8_t> memory(1 << 16, 0xa5);
    std::jthread([&] {
      const stack_t stack{.ss_sp = memory.data(), .ss_size = memory.size()};
      sigaltstack(&stack, nullptr);
      work();
    }).join();
    return memory.end() - std::ranges::find_if(memory, [](uint8_t byte) { return byte != 0xa5; });
  };
  struct sigaction empty{};
  empty.sa_handler = [](int) {};
  empty.sa_flags = SA_ONSTACK;
  sigaction(SIGUSR1, &empty, nullptr);
  const auto kernel_frame = deepest_use([] { raise(SIGUSR1); });
  // The handler copies a small stack at a pending rule, and reads that rule itself on a large one.
  const auto with_profiler = deepest_use([] {
    ProfileOf({.hz = 10'000}, [] {
      ReadClockInVdso(300);
      Recurse(5000, [] { MakeSystemCalls(100); });
    });
  });
  EXPECT_GT(with_profiler, kernel_frame + 256);
  EXPECT_LT(with_profiler, kernel_frame + 2048);
}

}  // namespace
}  // namespace vmp::test
