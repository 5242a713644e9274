#include "vm_profiler/allocations.h"

#include <link.h>

#include <barrier>
#include <cmath>
#include <random>
#include <sstream>
#include <thread>

#include "tests/support/profile_queries.h"
#include "tests/support/results.h"
#include "tests/support/workloads.h"
#include "vm_profiler/export.h"

extern "C" {
void* SiteA(size_t size) { return std::malloc(size); }
void* SiteB(size_t size) { return std::malloc(size); }
void ObjectSite(const char* object, size_t size) { vmp::ReportAllocation(object, size, "Thing"); }
}

namespace vmp::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = kKiB * kKiB;

Profile AllocationsOf(const AllocationOptions& options, const std::function<void()>& work) {
  StartProfiling({.clock = Clock::kNone}).OrAbort();
  StartAllocationSampling(options).OrAbort();
  work();
  return StopProfiling().value();
}

struct Totals {
  double count = 0;
  double bytes = 0;
  double live_bytes = 0;
  size_t incomplete = 0;

  bool operator==(const Totals&) const = default;
  friend void PrintTo(const Totals& it, std::ostream* out) {
    *out << it.count << " blocks, " << it.bytes << " bytes, " << it.live_bytes << " live, "
         << it.incomplete << " incomplete";
  }
};

// Of the blocks whose newest frame is the function.
Totals TotalsAt(const Profile& profile, std::string_view function) {
  Totals totals;
  for (const Profile::Thread& thread : profile.threads) {
    for (const Profile::Allocation& block : thread.allocations) {
      if (profile[profile[profile[block.stack].frame].function].name != function) continue;
      const auto bytes = static_cast<double>(block.estimated_bytes());
      if (!block.carried_over) totals.count += block.count, totals.bytes += bytes;
      if (!block.freed_at) totals.live_bytes += bytes;
      if (!block.complete) ++totals.incomplete;
    }
  }
  return totals;
}

// The truth about one site, and how far a fair estimate may be from it.
class Ledger {
 public:
  explicit Ledger(uint64_t interval) : interval_(static_cast<double>(interval)) {}

  void Add(size_t size, bool stays_live) {
    const auto bytes = static_cast<double>(size);
    const double chance = 1 - std::pow(1 - 1 / interval_, bytes);
    const double odds_against = (1 - chance) / chance;
    truth_.count += 1, variance_.count += odds_against;
    truth_.bytes += bytes, variance_.bytes += bytes * bytes * odds_against;
    if (stays_live)
      truth_.live_bytes += bytes, variance_.live_bytes += bytes * bytes * odds_against;
  }

  // Five standard deviations, which must be tight enough to mean something.
  void Check(const Totals& estimate) const {
    for (const auto member : {&Totals::count, &Totals::bytes, &Totals::live_bytes}) {
      const double bound = 5 * std::sqrt(variance_.*member);
      EXPECT_NEAR(estimate.*member, truth_.*member, bound * (1 + 1e-9) + truth_.*member * 1e-12);
      EXPECT_LE(bound, 0.3 * truth_.*member);
    }
    EXPECT_EQ(estimate.incomplete, 0);
  }

 private:
  double interval_;
  Totals truth_;
  Totals variance_;
};

// Frees each block at once, but for every second one, which it keeps until it is destroyed.
class Site {
 public:
  Site(void* (*allocate)(size_t), uint64_t interval) : ledger(interval), allocate_(allocate) {}
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;
  ~Site() {
    for (void* block : kept_) std::free(block);
  }

  void Allocate(size_t size) {
    keep_ = !keep_;
    ledger.Add(size, keep_);
    keep_ ? kept_.push_back(allocate_(size)) : std::free(allocate_(size));
  }

  Ledger ledger;

 private:
  void* (*allocate_)(size_t);
  bool keep_ = false;
  std::vector<void*> kept_;
};

TEST(Allocations, EstimatesAreUnbiasedForSizesFrom16BTo16MiB) {
  for (size_t size = 16; size <= 16 * kMiB; size *= 4) {
    // Far below the interval, around it, and far above it.
    const uint64_t interval = std::min(size * 128, 512 * kKiB);
    SCOPED_TRACE(size);
    Site site(SiteA, interval);
    const size_t count = size > 4 * interval ? 100 : 1000 * (1 + interval / size);
    const Profile profile = AllocationsOf({.interval = interval, .seed = size}, [&] {
      for (size_t i = 0; i < count; ++i) site.Allocate(size);
    });
    site.ledger.Check(TotalsAt(profile, "SiteA"));
  }
}

// A sampler that counted to a fixed number of bytes would give every sample to one site.
TEST(Allocations, APatternAsLongAsTheIntervalIsSharedFairly) {
  Site large(SiteA, 4096);
  Site small(SiteB, 4096);
  const Profile profile = AllocationsOf({.interval = 4096, .seed = 1}, [&] {
    for (int i = 0; i < 20'000; ++i) large.Allocate(3840), small.Allocate(256);
  });
  large.ledger.Check(TotalsAt(profile, "SiteA"));
  small.ledger.Check(TotalsAt(profile, "SiteB"));
}

TEST(Allocations, SmallBlocksBetweenLargeOnesGetTheirShare) {
  Site large(SiteA, 16 * kKiB);
  Site small(SiteB, 16 * kKiB);
  std::mt19937 random(7);
  const Profile profile = AllocationsOf({.interval = 16 * kKiB, .seed = 2}, [&] {
    for (int i = 0; i < 30'000; ++i)
      large.Allocate(256 * kKiB), small.Allocate(16 + random() % 1009);
  });
  large.ledger.Check(TotalsAt(profile, "SiteA"));
  small.ledger.Check(TotalsAt(profile, "SiteB"));
}

// None of the threads is registered, and each frees its neighbour's blocks.
TEST(Allocations, FreesAreMatchedAcrossThreadsAndAtIntervalOneAllIsExact) {
  constexpr size_t kThreads = 4;
  constexpr size_t kBlocks = 10'000;
  const auto size_of = [](size_t i) { return 16 + i * 37 % 500; };
  for (const uint64_t interval : {1U, 4096U}) {
    std::vector blocks(kThreads, std::vector<void*>(kBlocks));
    std::barrier all_allocated(kThreads);
    const auto work = [&](size_t self) {
      for (size_t i = 0; i < kBlocks; ++i) blocks[self][i] = SiteA(size_of(i));
      all_allocated.arrive_and_wait();
      for (size_t i = 0; i < kBlocks; i += 3)
        std::free(std::exchange(blocks[(self + 1) % kThreads][i], nullptr));
    };
    const Profile profile = AllocationsOf({.interval = interval, .seed = 3}, [&] {
      std::array<std::jthread, kThreads> threads;
      for (size_t i = 0; i < kThreads; ++i) threads[i] = std::jthread(work, i);
    });
    Ledger ledger(interval);
    for (size_t i = 0; i < kThreads * kBlocks; ++i) {
      ledger.Add(size_of(i % kBlocks), blocks[i / kBlocks][i % kBlocks] != nullptr);
      std::free(blocks[i / kBlocks][i % kBlocks]);
    }
    ledger.Check(TotalsAt(profile, "SiteA"));
    EXPECT_EQ(profile.lost_allocations, 0);
  }
}

TEST(Allocations, ASeedRepeatsTheSamples) {
  const auto sizes_sampled = [](uint64_t seed) {
    const Profile profile = AllocationsOf({.interval = 10'000, .seed = seed}, [] {
      for (size_t size = 1; size < 2000; ++size) std::free(SiteA(size));
    });
    std::vector<uint64_t> sizes;
    for (const Profile::Allocation& block : profile.threads.at(0).allocations)
      sizes.push_back(block.size);
    return sizes;
  };
  EXPECT_EQ(sizes_sampled(1), sizes_sampled(1));
  EXPECT_NE(sizes_sampled(1), sizes_sampled(2));
}

TEST(Allocations, TheProfilersOwnAreLeftOut) {
  const Profile earlier = ProfileOf({}, [] { SpinA(10); });
  const std::string path = testing::TempDir() + "/own.json.gz";
  UnregisterThisThread();
  const Profile profile = AllocationsOf({.interval = 1}, [&] {
    RegisterThisThread("a name too long to be kept within a string").OrAbort();
    AddMarker({.name = "a name too long to be kept within a string", .with_stack = true});
    SetScriptSource("a.js", "a text too long to be kept within a string");
    ProcessCodeMap().Remove(ProcessCodeMap().Add({.range = {Address(64), 8}}).value()).OrAbort();
    SaveProfile(CutToLabel(NameNativeCode(earlier), "a", "b"), path).OrAbort();
    Summarize(earlier);
    std::free(SiteA(10));
    std::this_thread::sleep_for(50ms);  // The collector runs.
  });
  ASSERT_EQ(profile.threads.size(), 1);
  EXPECT_EQ(profile.threads[0].allocations.size(), 1);
  EXPECT_THAT(profile.threads[0].name, HasSubstr("too long"));
}

TEST(Allocations, ObjectsAreFollowedThroughMovesAndRanges) {
  static std::array<char, 1000> heap;
  const Profile profile = AllocationsOf({.interval = 1, .native = false}, [] {
    const ScopedLabel label(ThisThreadStacks().own, "isolate", "a");
    for (size_t i = 0; i < 5; ++i) ObjectSite(&heap[i * 16], size_t{1} << i);
    ReportMove(&heap[16], &heap[500]);
    ReportMove(&heap[32], &heap[600]);
    ReportFree(&heap[32]);  // It has moved, so this is another object.
    ReportFree(&heap[600]);
    ReportFreeRange({Address::Of(heap.data()), 64});
    ObjectSite(&heap[64], 32);  // The last one here must have died.
    std::free(SiteA(10));
  });
  EXPECT_EQ(TotalsAt(profile, "ObjectSite"), (Totals{6, 63, 2 + 32}));
  EXPECT_EQ(TotalsAt(profile, "SiteA"), Totals());
  EXPECT_EQ(profile.types, std::vector<std::string>{"Thing"});
  EXPECT_EQ(profile.counters.at("Managed heap").points.back().value, 34);
  EXPECT_EQ(TotalsAt(CutToLabel(profile, "isolate", "a"), "ObjectSite").count, 6);
  EXPECT_THAT(CutToLabel(profile, "isolate", "b").types, testing::IsEmpty());
}

TEST(Allocations, SwitchesOnAndOffBesideTimeSamplingAndStillMatchesFrees) {
  void* kept = nullptr;
  const Profile profile = ProfileOf({}, [&kept] {
    std::free(SiteA(1));
    StartAllocationSampling({.interval = 1}).OrAbort();
    void* freed_while_off = SiteA(2);
    kept = SiteA(4);
    SpinA(30);
    PauseProfiling().OrAbort();
    std::free(SiteA(8));
    ResumeProfiling().OrAbort();
    std::free(SiteA(16));
    StopAllocationSampling().OrAbort();
    std::free(SiteA(32));
    std::free(freed_while_off);
  });
  EXPECT_EQ(TotalsAt(profile, "SiteA"), (Totals{3, 22, 4}));
  EXPECT_EQ(profile.counters.at("Native heap").points.back().value, 4);
  EXPECT_GT(TallyOf(profile, {"SpinA"}).samples, 0);

  const Profile next = ProfileOf({}, [kept] { std::free(kept), std::free(SiteA(64)); });
  EXPECT_EQ(next.allocation_interval, 0);
  EXPECT_FALSE(next.counters.contains("Native heap"));
}

TEST(Allocations, ASnapshotHoldsWhatIsStillLiveOrElseTheFrees) {
  for (const bool repeat : {true, false}) {
    std::optional<Profile> first;
    void* kept = nullptr;
    const Profile second = AllocationsOf({.interval = 1, .repeat_live_blocks = repeat}, [&] {
      kept = SiteA(100);
      void* freed_later = SiteA(20);
      first = TakeSnapshot().value();
      std::free(freed_later);
      std::free(SiteA(3));
    });
    std::free(kept);
    EXPECT_EQ(TotalsAt(first.value_or(Profile()), "SiteA"), (Totals{2, 120, 120}));
    EXPECT_EQ(TotalsAt(second, "SiteA"), (Totals{1, 3, repeat ? 100.0 : 0}));
    EXPECT_EQ(second.earlier_frees.size(), repeat ? 0 : 1);
  }
}

TEST(Allocations, AFlightRecorderForgetsOldBlocksUnlessTheyAreLive) {
  StartProfiling({.clock = Clock::kNone, .keep_last = 50ms}).OrAbort();
  StartAllocationSampling({.interval = 1}).OrAbort();
  void* kept = SiteA(100);
  std::free(SiteA(20));
  std::this_thread::sleep_for(300ms);
  EXPECT_EQ(TotalsAt(StopProfiling().value(), "SiteA"), (Totals{0, 0, 100}));
  std::free(kept);
}

TEST(Allocations, DeepStacksAreWholeUpToTheLimitAndThenMarked) {
  const Profile profile = AllocationsOf({.interval = 1}, [] {
    Recurse(900, [] { std::free(SiteA(1)); });
    Recurse(2000, [] { std::free(SiteB(1)); });
  });
  EXPECT_EQ(TotalsAt(profile, "SiteA"), (Totals{1, 1, 0, 0}));
  EXPECT_EQ(TotalsAt(profile, "SiteB"), (Totals{1, 1, 0, 1}));
}

// The collector needs the loader's lock, and pthread_getattr_np allocates under the thread's own.
TEST(Allocations, TheHostMayAllocateWhileItHoldsTheCLibrarysLocks) {
  const Profile profile = AllocationsOf({.interval = 1}, [] {
    std::jthread([] {
      pthread_attr_t attributes;
      pthread_getattr_np(pthread_self(), &attributes);
      pthread_attr_destroy(&attributes);
    }).join();
    dl_iterate_phdr(
        [](dl_phdr_info*, size_t, void*) {
          Recurse(900, [] {
            for (int i = 0; i < 4000; ++i) std::free(SiteA(1));
          });
          return 1;
        },
        nullptr);
  });
  EXPECT_GT(profile.lost_allocations, 0) << "the backlog has a limit";
  EXPECT_EQ(TotalsAt(profile, "SiteA").count + static_cast<double>(profile.lost_allocations), 4000);
  EXPECT_THAT(Summarize(profile), HasSubstr("Lost allocation samples: "));
}

TEST(Allocations, ABlockIsWeighedByTheIntervalThatChoseIt) {
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) std::free(SiteA(16));
  });
  const Profile profile = AllocationsOf({.interval = 1}, [] {
    for (int i = 0; i < 100'000; ++i)
      StartAllocationSampling({.interval = i % 2 == 0 ? kLargestAllocationInterval : 1, .seed = 1})
          .OrAbort();
  });
  EXPECT_LT(TotalsAt(profile, "SiteA").bytes, 1e11);
}

TEST(Allocations, TheChildOfAnUnregisteredThreadGetsWholeStacks) {
  std::jthread([] {
    EXPECT_EQ(RunInChild([] {
                return TotalsAt(AllocationsOf({.interval = 1}, [] { SiteA(7); }), "SiteA") ==
                               Totals{1, 7, 7}
                           ? 0
                           : 1;
              }),
              0);
  }).join();
}

TEST(Allocations, ErrnoIsKept) {
  AllocationsOf({.interval = 1}, [] {
    std::jthread([] {
      errno = EDOM;
      std::free(std::realloc(SiteA(1), 100));
      EXPECT_EQ(errno, EDOM);
    }).join();
  });
}

TEST(Allocations, StartsStopsAndForksWhileThreadsAllocate) {
  const auto churn = [](const std::stop_token& stop) {
    while (!stop.stop_requested()) std::free(std::realloc(SiteB(100), 5000));
  };
  const std::array threads = {std::jthread(churn), std::jthread(churn)};
  for (int round = 0; round < 30; ++round) {
    StartProfiling({.name_native_code = false}).OrAbort();
    StartAllocationSampling({.interval = 1000}).OrAbort();
    void* inherited = SiteA(100'000);
    const int child = RunInChild([inherited, round] {
      std::free(inherited);
      if (round % 10 != 0) return 0;
      return TotalsAt(AllocationsOf({.interval = 1}, [] { SiteA(7); }), "SiteA") == Totals{1, 7, 7}
                 ? 0
                 : 1;
    });
    std::free(inherited);
    EXPECT_THAT(StopProfiling()->earlier_frees, testing::IsEmpty());
    ASSERT_EQ(child, 0);
  }
}

TEST(Allocations, TheMetricPicksWhatFoldedOutputAndTheSummaryShow) {
  void* kept = nullptr;
  Profile profile =
      AllocationsOf({.interval = 1}, [&kept] { kept = SiteA(2048), std::free(SiteB(5000)); });
  std::free(kept);
  const auto folded = [&profile](Profile::Metric metric) {
    profile.metric = metric;
    std::ostringstream out;
    Export(profile, Format::kFolded, out).OrAbort();
    return out.str();
  };
  EXPECT_EQ(folded(Profile::Metric::kTime), "");
  EXPECT_THAT(folded(Profile::Metric::kAllocatedBytes),
              testing::MatchesRegex("_start;[^\n]*;SiteA 2048\n_start;[^\n]*;SiteB 5000\n"));
  EXPECT_THAT(folded(Profile::Metric::kLiveBytes), testing::MatchesRegex("[^\n]*;SiteA 2048\n"));
  EXPECT_THAT(Summarize(profile), HasSubstr("6.9 KiB allocated, 2.0 KiB live"));
  EXPECT_THAT(Summarize(profile), HasSubstr("2.0 KiB 100.0%  SiteA"));
}

TEST(Allocations, MistakesAreRefused) {
  EXPECT_THAT(StartAllocationSampling(), FailsWith("no profile is running"));
  StartProfiling({.keep_last = 1s}).OrAbort();
  EXPECT_THAT(StartAllocationSampling({.repeat_live_blocks = false}), FailsWith("flight recorder"));
  EXPECT_THAT(StartAllocationSampling({.interval = 0}), FailsWith("interval must be from 1"));
  EXPECT_THAT(StartAllocationSampling({.native = false, .managed = false}), FailsWith("neither"));
  EXPECT_EQ(StopProfiling()->allocation_interval, 0);
}

}  // namespace
}  // namespace vmp::test
