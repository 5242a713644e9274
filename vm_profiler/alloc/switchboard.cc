#include "vm_profiler/alloc/switchboard.h"

#include <cerrno>
#include <thread>

#include "vm_profiler/platform/loader.h"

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
using internal::AllocationSampler;
using internal::MallocPtr;
using Heap = Profile::Heap;

[[gnu::tls_model("initial-exec")]] constinit thread_local hook_support::Countdown managed_countdown;

// Invariant: a user raises `user_count` and then loads `connected`; Disconnect clears `connected`
// and then reads `user_count`. All four are sequentially consistent, so the user finds nothing or
// is waited for.
constinit std::atomic<AllocationSampler*> connected{nullptr};
constinit std::atomic<int> user_count{0};

constinit std::atomic<bool> probe_was_seen{false};
constinit Generation next_generation = Generation::kFirst;

void WithSampler(const auto& use) {
  if (connected.load(std::memory_order_relaxed) == nullptr) return;  // Lets Disconnect finish.
  const hook_support::ScopedOwnWork own_work;
  const int hosts_errno = errno;
  ++user_count;
  if (AllocationSampler* sampler = connected) use(*sampler);
  --user_count;
  errno = hosts_errno;
}

void Sample(const hook_support::HeapState& heap, hook_support::Countdown& countdown,
            const internal::NewBlock& block) {
  const Generation generation = heap.generation;
  if (generation == Generation::kProbe) probe_was_seen = true;
  if (generation < Generation::kFirst) return;
  WithSampler(
      [&](AllocationSampler& sampler) { sampler.OnAllocation(block, generation, countdown); });
}

void Free(Heap heap, const void* block) {
  WithSampler([&](AllocationSampler& sampler) {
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

// Only trying tells: an allocator that comes before the hooks may or may not call them.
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

namespace internal::switchboard {

Status CheckMallocIsHooked() {
  const auto cannot = [](std::string_view why) {
    return Error{ErrorCode::kWrongState,
                 std::string("native allocations cannot be sampled: ").append(why)};
  };
  if (const std::string_view owner = FindMallocTracker(); !owner.empty())
    return cannot(std::string(owner) + " owns malloc");
  if (MallocReachesHooks()) return {};
  return cannot(
      "malloc does not reach the profiler's hooks. Either they are not linked, or another "
      "allocator "
      "or tool comes before them");
}

void Connect(AllocationSampler& sampler, bool native, bool managed) {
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

bool ObjectPasses(size_t size) {
  return managed_countdown.Passes(managed_heap.generation.load(std::memory_order_relaxed), size);
}

void SampleObject(const void* object, size_t size, std::string_view type, Address caller) {
  Sample(managed_heap, managed_countdown,
         {Heap::kManaged, Address::Of(object), size, type, caller});
}

}  // namespace internal::switchboard

void hook_support::SampleNative(const void* block, size_t size, Address caller) noexcept {
  Sample(native_heap, native_countdown, {Heap::kNative, Address::Of(block), size, {}, caller});
}

void hook_support::FreeNative(const void* block) noexcept { Free(Heap::kNative, block); }

LiveBlock* hook_support::DetachNative(const void* block) noexcept {
  MallocPtr<LiveBlock> record;
  WithSampler([&](AllocationSampler& sampler) {
    record = sampler.live(Heap::kNative).Extract(Address::Of(block));
  });
  return record.release();
}

void hook_support::SettleNative(LiveBlock* record, bool was_freed) noexcept {
  MallocPtr<LiveBlock> owned(record);
  WithSampler([&](AllocationSampler& sampler) {
    if (!sampler.Made(*record)) return;  // Its profile ended meanwhile.
    was_freed ? sampler.OnFree(std::move(owned)) : sampler.Follow(std::move(owned));
  });
}

[[gnu::noinline]] void ReportAllocation(const void* object, size_t size, std::string_view type) {
  if (internal::switchboard::ObjectPasses(size)) return;
  internal::switchboard::SampleObject(object, size, type, Address::Of(__builtin_return_address(0)));
}

void ReportMove(const void* from, const void* to) {
  if (!MayBeSampledObject(from)) return;
  WithSampler([&](AllocationSampler& sampler) {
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
  WithSampler([range](AllocationSampler& sampler) {
    sampler.live(Heap::kManaged).ExtractRange(range, [&](MallocPtr<LiveBlock> block) {
      sampler.OnFree(std::move(block));
    });
  });
}

}  // namespace vmp
