#include <dlfcn.h>
#include <link.h>

#include <thread>

#include "codemap/layouts.h"
#include "tests/hazards/hazard.h"
#include "vm_profiler/allocations.h"

namespace {
constexpr int64_t kPlenty = INT64_MAX;
// Shared by all threads. From zero down, every allocation fails.
std::atomic<int64_t> allocations_left = kPlenty;
std::atomic<int> loader_calls = 0;
std::atomic<int> allocations_under_loader = 0;
thread_local int depth_in_loader = 0;
}  // namespace

extern "C" int dl_iterate_phdr(int (*callback)(dl_phdr_info*, size_t, void*), void* data) {
  static auto* const next =
      reinterpret_cast<decltype(dl_iterate_phdr)*>(dlsym(RTLD_NEXT, "dl_iterate_phdr"));
  ++loader_calls;
  ++depth_in_loader;
  const int result = next(callback, data);
  --depth_in_loader;
  return result;
}

[[gnu::noinline]] void* operator new(size_t size) {
  if (depth_in_loader > 0) ++allocations_under_loader;
  if (allocations_left-- <= 0) throw std::bad_alloc();
  return std::malloc(size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}

namespace vmp::test {
namespace {

constexpr ProfilerOptions kOptions{.hz = 10'000, .name_native_code = false};

// What an embedder does, ignoring every error.
void UseEverything() {
  static const int64_t kObject = 0;
  (void)StartProfiling(kOptions);
  (void)RegisterThisThread("a name that is too long for a short string");
  (void)StartAllocationSampling({.interval = 1, .native = false});
  const Result<RegionId> id =
      ProcessCodeMap().AddArena({Address(0x1000), 16}, "arena", layouts::AtEntry());
  ReportAllocation(&kObject, sizeof kObject, "object");
  AddMarker({.name = "marker", .with_stack = true});
  SetCounter("counter", 1);
  SetScriptSource("file", "text");
  SpinA(1);
  (void)PauseProfiling();
  (void)ResumeProfiling();
  (void)TakeSnapshot();
  ReportFree(&kObject);
  if (id.ok()) (void)ProcessCodeMap().Remove(id.value());
  UnregisterThisThread();
  (void)StopProfiling();
}

HAZARD(OutOfMemory, AtAnyAllocationTheProcessLivesAndCanProfileAgain) {
  UseEverything();
  int64_t allowed = 0;
  for (bool ran_out = true; ran_out; ++allowed) {
    allocations_left = allowed;
    UseEverything();
    ran_out = allocations_left.exchange(kPlenty) < 0;
    // A stop that failed has left its samples for this one.
    if (ran_out) (void)StopProfiling();
    EXPECT_THAT(StopProfiling(), FailsWith("no profile is running")) << allowed;
  }
  EXPECT_GT(allowed, 100);
  EXPECT_GT(TallyOf(ProfileOf({}, [] { SpinA(100); }), {"SpinA"}).complete, 10);
}

HAZARD(OutOfMemory, AStopThatFailsAtAnyAllocationKeepsTheSamplesForTheNext) {
  RegisterThisThread().OrAbort();
  int64_t failures = 0;
  for (int64_t allowed = 0;; allowed += 1 + allowed / 8) {
    StartProfiling({.name_native_code = false}).OrAbort();
    AddMarker({.name = "marker"});
    SpinA(20);
    allocations_left = allowed;
    const Result<Profile> first = StopProfiling();
    allocations_left = kPlenty;
    const Profile profile = first.ok() ? first.value() : StopProfiling().value();
    EXPECT_GT(TallyOf(profile).weight, 19e6) << allowed;
    EXPECT_LE(profile.threads.at(0).counts.lost_to_full_buffer, 1) << allowed;
    EXPECT_EQ(profile.threads.at(0).markers.size(), 1) << allowed;
    if (first.ok()) break;
    ++failures;
  }
  EXPECT_GT(failures, 5);
}

// The host may have locked its malloc for a fork, whose child would inherit the loader's lock.
HAZARD(Allocating, NeverHappensUnderTheLoadersLock) {
  StartProfiling({.clock = Clock::kNone, .name_native_code = false}).OrAbort();
  ASSERT_NE(dlopen("tests/support/plugin_gcc_bfd.so", RTLD_NOW), nullptr);
  StopProfiling().value();
  EXPECT_GT(loader_calls, 0);
  EXPECT_EQ(allocations_under_loader, 0);
}

HAZARD(OutOfMemory, SamplesAreLostAndCountedAndRecordingResumes) {
  const Profile profile = ProfileOf({.hz = 10'000, .buffer_bytes = 1}, [] {
    allocations_left = 0;
    SpinA(300);
    const Result<Profile> snapshot = TakeSnapshot();
    allocations_left = kPlenty;
    EXPECT_THAT(snapshot, FailsWith("out of memory"));
    SpinB(300);
  });
  const Profile::Counts& counts = profile.threads.at(0).counts;
  EXPECT_GT(counts.lost_to_full_buffer, 0);
  EXPECT_EQ(TallyOfWalks(profile).samples + counts.lost_to_full_buffer + counts.lost_to_overload,
            counts.interrupts);
  EXPECT_GT(TallyOf(profile, {"SpinB"}).complete, 10);
}

}  // namespace
}  // namespace vmp::test
