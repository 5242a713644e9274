// Also runs under ThreadSanitizer, which delays signals, so it asserts no rate.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <thread>

#include "tests/support/system.h"
#include "tests/support/workloads.h"
#include "vm_profiler/allocations.h"
#include "vm_profiler/profiler.h"

namespace vmp::test {
namespace {

void ExpectEveryInterruptAccountedFor(const Profile& profile) {
  for (const Profile::Thread& thread : profile.threads) {
    uint64_t kept = 0;
    for (const Profile::Sample& sample : thread.samples) {
      if (sample.quality != Profile::Sample::Quality::kNoStack) ++kept;
      EXPECT_GE(sample.time.count(), 0) << "it is from an earlier profile";
      EXPECT_LE(sample.time, profile.duration);
    }
    EXPECT_TRUE(std::ranges::is_sorted(thread.samples, {}, &Profile::Sample::time));
    EXPECT_EQ(kept + thread.counts.lost_to_full_buffer + thread.counts.lost_to_overload,
              thread.counts.interrupts);
  }
}

void UseASharedHeap(std::mt19937& random) {
  static std::array<int64_t, 64> heap;
  const auto any_object = [&random] { return &heap[random() % heap.size()]; };
  for (int i = 0; i < 200; ++i) {
    ReportAllocation(any_object(), 8, "Word");
    ReportMove(any_object(), any_object());
    ReportFree(any_object());
  }
  ReportFreeRange({Address::Of(heap.data()), 100});
}

TEST(Control, NativeAllocationsStayOffAndSayWhy) {
  StartProfiling().OrAbort();
  const Status started = StartAllocationSampling();
  EXPECT_EQ(StopProfiling()->allocation_interval, 0);
  ASSERT_FALSE(started.ok());
#ifdef __SANITIZE_THREAD__
  EXPECT_TRUE(started.error().message.ends_with("ThreadSanitizer owns malloc"));
#elif defined(__SANITIZE_ADDRESS__)
  EXPECT_TRUE(started.error().message.ends_with("AddressSanitizer owns malloc"));
#else
  EXPECT_NE(started.error().message.find(kWhyMallocIsUnwatched), std::string::npos);
#endif
}

TEST(Control, AnyThreadMayDoAnythingAtAnyTime) {
  std::atomic<int> profiles = 0;
  std::atomic<uint64_t> interrupts = 0;
  const auto act_at_random = [&](unsigned seed) {
    std::mt19937 random(seed);
    while (profiles < 40 || interrupts < 200) {
      switch (random() % 11) {
        case 0:
          (void)StartProfiling({static_cast<Clock>(random() % 4), 2000});
          break;
        case 1:
          (void)PauseProfiling();
          break;
        case 2:
          (void)ResumeProfiling();
          break;
        case 3:
          RegisterThisThread(std::to_string(random() % 3)).OrAbort();
          break;
        case 4:
          UnregisterThisThread();
          break;
        case 5:
          if (const Result<Profile> profile = StopProfiling(); profile.ok()) {
            ExpectEveryInterruptAccountedFor(profile.value());
            EXPECT_TRUE(profile->earlier_frees.empty()) << "a free came before its allocation";
            ++profiles;
            for (const auto& thread : profile->threads) interrupts += thread.counts.interrupts;
          }
          break;
        case 6:
          std::jthread([] {
            RegisterThisThread().OrAbort();
            SpinB(1);
          }).join();
          break;
        case 7:
          (void)StartAllocationSampling({.interval = 1 + random() % 20, .native = false});
          break;
        case 8:
          (void)StopAllocationSampling();
          break;
        case 9:
          UseASharedHeap(random);
          break;
        default:
          SpinA(1);
      }
    }
  };
  {
    const std::array threads = {std::jthread(act_at_random, 1), std::jthread(act_at_random, 2),
                                std::jthread(act_at_random, 3)};
  }
  (void)StopProfiling();
  ASSERT_TRUE(StartProfiling().ok());
  EXPECT_EQ(StopProfiling()->threads.size(), 0) << "threads that exit unregister themselves";
}

}  // namespace
}  // namespace vmp::test
