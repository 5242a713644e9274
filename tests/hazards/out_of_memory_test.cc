#include <thread>

#include "codemap/layouts.h"
#include "tests/hazards/hazard.h"
#include "vm_profiler/allocations.h"

namespace {
constexpr int64_t kPlenty = INT64_MAX;
// Shared by all threads. From zero down, every allocation fails.
std::atomic<int64_t> allocations_left = kPlenty;
}  // namespace

[[gnu::noinline]] void* operator new(size_t size) {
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
    EXPECT_THAT(StopProfiling(), FailsWith("no profile is running")) << allowed;
  }
  EXPECT_GT(allowed, 100);
  EXPECT_GT(TallyOf(ProfileOf({}, [] { SpinA(100); }), {"SpinA"}).complete, 10);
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
