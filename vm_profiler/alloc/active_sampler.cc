#include "vm_profiler/alloc/active_sampler.h"

#include <cerrno>
#include <cstdio>
#include <thread>

#include "vm_profiler/os/malloc_trackers.h"

namespace vmp {

constinit hook_support::HeapState hook_support::native_heap;
constinit hook_support::HeapState hook_support::managed_heap;
[[gnu::tls_model(
    "initial-exec")]] constinit thread_local hook_support::Countdown hook_support::native_countdown;

namespace {

using hook_support::Generation;
using hook_support::LiveBlock;
using hook_support::managed_heap;
using hook_support::native_heap;
using internal::BlockSampler;
using internal::MallocPtr;
using Heap = Profile::Heap;

[[gnu::tls_model("initial-exec")]] constinit thread_local hook_support::Countdown managed_countdown;

// Invariant: a thread that uses the sampler increments `user_count` and then loads `connected`;
// Disconnect clears `connected` and then reads `user_count`. All four are sequentially consistent,
// so either the thread sees null or Disconnect waits for it.
constinit std::atomic<BlockSampler*> connected{nullptr};
constinit std::atomic<int> user_count{0};

constinit std::atomic<bool> probe_was_seen{false};
constinit Generation next_generation = Generation::kFirst;

// Invariant: whoever sets `is_claimed` writes the text, and then sets `is_written`.
struct {
  std::atomic<bool> is_claimed{false};
  std::atomic<bool> is_written{false};
  std::array<char, 512> text{};
} constinit unseen_allocations;

void WithSampler(const auto& use) {
  // Once disconnected, leave `user_count` alone, so that Disconnect sees it reach zero.
  if (connected.load(std::memory_order_relaxed) == nullptr) return;
  const hook_support::ScopedOwnWork own_work;
  const int hosts_errno = errno;
  ++user_count;
  if (BlockSampler* sampler = connected) use(*sampler);
  --user_count;
  errno = hosts_errno;
}

void Sample(const hook_support::HeapState& heap, hook_support::Countdown& countdown,
            const internal::NewBlock& block) {
  const Generation generation = heap.generation;
  if (generation == Generation::kProbe) probe_was_seen = true;
  if (generation < Generation::kFirst) return;
  WithSampler([&](BlockSampler& sampler) { sampler.OnAllocation(block, generation, countdown); });
}

void Free(Heap heap, const void* block) {
  WithSampler([&](BlockSampler& sampler) {
    sampler.OnFree(sampler.live(heap).Extract(Address::Of(block)));
  });
}

bool MayBeSampledObject(const void* object) {
  return managed_heap.watched.load(std::memory_order_relaxed) && managed_heap.MayBeSampled(object);
}

void SwitchOff() {
  connected = nullptr;
  for (hook_support::HeapState* heap : {&native_heap, &managed_heap}) {
    heap->generation = Generation::kOff;
    heap->watched = false;
  }
}

// Makes a test allocation, to see whether it reaches the hooks. There is no other way to tell,
// since an allocator that comes before the hooks may or may not forward to them.
bool MallocReachesHooks() {
  if (probe_was_seen) return true;
  native_heap.generation = Generation::kProbe;
  native_heap.watched = true;
  const uint32_t depth = std::exchange(hook_support::own_work_depth, 0);
  void* (*volatile allocate)(size_t) = std::malloc;
  std::free(allocate(1));
  hook_support::own_work_depth = depth;
  native_heap.watched = false;
  native_heap.generation = Generation::kOff;
  return probe_was_seen;
}

}  // namespace

namespace internal::active_sampler {

Status CheckMallocIsHooked() {
  const auto cannot = [](std::string_view why) {
    return Error{ErrorCode::kWrongState,
                 std::string("native allocations cannot be sampled: ").append(why)};
  };
  if (const Status possible = CheckMallocCanBeHooked(); !possible.ok())
    return cannot(possible.error().message);
  if (MallocReachesHooks()) return {};
  return cannot(
      "malloc does not reach the profiler's hooks. Either they are not linked, or another "
      "allocator "
      "or tool comes before them");
}

void Connect(BlockSampler& sampler, bool native, bool managed) {
  connected = &sampler;
  const Generation generation =
      std::exchange(next_generation, Generation{Raw(next_generation) + 1});
  for (const auto& [heap, on] :
       {std::pair(&native_heap, native), std::pair(&managed_heap, managed)}) {
    if (on) heap->watched = true;
    heap->generation = on ? generation : Generation::kOff;
  }
}

void Disconnect() {
  SwitchOff();
  while (user_count > 0) std::this_thread::yield();
}

void AbandonAfterFork() {
  SwitchOff();
  user_count = 0;
  for (hook_support::HeapState* heap : {&native_heap, &managed_heap}) ClearFilter(heap->filter);
}

void WarnOfUnseenAllocations(Profile& profile) {
  if (unseen_allocations.is_written) profile.warnings.emplace(unseen_allocations.text.data());
}

bool ObjectPasses(size_t size) {
  return managed_countdown.Passes(managed_heap.generation.load(std::memory_order_relaxed), size);
}

void SampleObject(const void* object, size_t size, std::string_view type, Address caller) {
  Sample(managed_heap, managed_countdown,
         {Heap::kManaged, Address::Of(object), size, type, caller});
}

}  // namespace internal::active_sampler

void hook_support::SampleNative(const void* block, size_t size, Address caller) noexcept {
  Sample(native_heap, native_countdown, {Heap::kNative, Address::Of(block), size, {}, caller});
}

void hook_support::FreeNative(const void* block) noexcept { Free(Heap::kNative, block); }

void hook_support::NoteLibraryWithOwnMalloc(const char* path) noexcept {
  if (unseen_allocations.is_claimed.exchange(true)) return;
  auto& text = unseen_allocations.text;
  (void)std::snprintf(
      text.data(), text.size(),
      "%.300s was loaded with RTLD_DEEPBIND or dlmopen, so it calls malloc past the "
      "profiler. Its allocations are missing, and what it frees counts as live",
      path);
  unseen_allocations.is_written = true;
  WithSampler([&](BlockSampler& sampler) { sampler.OnProblem(text.data()); });
}

LiveBlock* hook_support::DetachNative(const void* block) noexcept {
  MallocPtr<LiveBlock> record;
  WithSampler([&](BlockSampler& sampler) {
    record = sampler.live(Heap::kNative).Extract(Address::Of(block));
  });
  return record.release();
}

void hook_support::SettleNative(LiveBlock* record, bool was_freed) noexcept {
  MallocPtr<LiveBlock> owned(record);
  WithSampler([&](BlockSampler& sampler) {
    if (!sampler.Made(*record)) return;  // The record is from a profile that has ended.
    was_freed ? sampler.OnFree(std::move(owned)) : sampler.Follow(std::move(owned));
  });
}

[[gnu::noinline]] void ReportAllocation(const void* object, size_t size, std::string_view type) {
  if (internal::active_sampler::ObjectPasses(size)) return;
  internal::active_sampler::SampleObject(object, size, type,
                                         Address::Of(__builtin_return_address(0)));
}

void ReportMove(const void* from, const void* to) {
  if (!MayBeSampledObject(from)) return;
  WithSampler([&](BlockSampler& sampler) {
    MallocPtr<LiveBlock> block = sampler.live(Heap::kManaged).Extract(Address::Of(from));
    if (block == nullptr) return;
    block->address = Address::Of(to);
    sampler.Follow(std::move(block));
  });
}

void ReportFree(const void* object) {
  if (MayBeSampledObject(object)) Free(Heap::kManaged, object);
}

void ReportFreeRange(AddressRange range) {
  WithSampler([range](BlockSampler& sampler) {
    sampler.live(Heap::kManaged).ExtractRange(range, [&](MallocPtr<LiveBlock> block) {
      sampler.OnFree(std::move(block));
    });
  });
}

}  // namespace vmp
