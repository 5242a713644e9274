#include "vm_profiler/alloc/allocation_sampler.h"

#include <thread>

#include "vm_profiler/os/thread_stacks.h"
#include "vm_profiler/sources/own_stack.h"
#include "vm_profiler/sources/packed_labels.h"

namespace vmp::internal {
namespace {

constexpr size_t kBacklogToRingAt = size_t{1} << 20;
constexpr size_t kLargestBacklog = size_t{32} << 20;
constexpr nanoseconds kLongestWait = std::chrono::milliseconds(250);

// Room for a walk and its labels, which would be too much for the stack of whoever called malloc.
// The frames follow the struct in memory.
struct alignas(Frame) Scratch {
  std::span<Frame> frames(size_t count) { return {reinterpret_cast<Frame*>(this + 1), count}; }

  std::array<char, kMaxPackedLabelsSize> labels;
};

// A thread's id and name take two system calls to learn, so each thread keeps them for a while.
struct RecentIdentity {
  AllocationId asked_for{};  // By the sampler that has this first id. A forked child has another.
  nanoseconds good_until{};
  ThreadId id{};
  SystemThreadName name{};
};
[[gnu::tls_model("initial-exec")]] constinit thread_local RecentIdentity recent_identity;

void Identify(AllocationEvent& event, AllocationId first_id) {
  if (recent_identity.asked_for != first_id || event.time > recent_identity.good_until) {
    recent_identity = {first_id, event.time + std::chrono::milliseconds(10), ThisThreadId(),
                       ThisThreadName()};
  }
  event.thread = recent_identity.id;
  event.thread_serial = ThisThreadSerial();
  event.thread_name = recent_identity.name;
}

// Null if there is no memory.
MallocPtr<AllocationEvent> MakeEvent(const OwnWalk& walk, std::span<const char> labels,
                                     std::string_view type) {
  auto event = TryMake<AllocationEvent>(walk.frames.size() * sizeof(SampledFrame) + labels.size() +
                                        type.size());
  if (event == nullptr) return nullptr;
  event->kind = HeapEvent::Kind::kAllocation;
  event->end = walk.end;
  event->complete = walk.complete;

  auto* const frames = reinterpret_cast<SampledFrame*>(event.get() + 1);
  size_t count = 0;
  ForEachSampledFrame(walk.frames, [&](SampledFrame frame) { frames[count++] = frame; });
  event->frames = {frames, count};
  char* const text = reinterpret_cast<char*>(frames + count);
  event->packed_labels = {text, std::ranges::copy(labels, text).out};
  event->type = {text + labels.size(), std::ranges::copy(type, text + labels.size()).out};
  return event;
}

}  // namespace

AllocationSampler::AllocationSampler(Discovery& discovery, Doorbell& collector, size_t max_depth)
    : discovery_(discovery), collector_(collector), max_depth_(max_depth) {}

void AllocationSampler::Sample(const NewBlock& block, double count) {
  if (queue_.backlog_bytes() > kBacklogToRingAt) collector_.Ring();
  const bool has_room = queue_.backlog_bytes() < kLargestBacklog || WaitForCollector();
  if (!has_room || !Record(block, count)) ++lost_;
}

bool AllocationSampler::Record(const NewBlock& block, double count) {
  const ThreadStacks& stacks = ThisThreadStacksWithoutLocks();
  constexpr size_t kUsualDepth = 128;
  size_t depth = std::min(kUsualDepth, max_depth_);
  for (bool has_waited = false;;) {
    const auto scratch = TryMake<Scratch>((kOwnFrames + depth) * sizeof(Frame));
    if (scratch == nullptr) return false;
    // The reader must outlast the push, so that the names outlast the collector's next pass.
    const CodeMap::Reader code(discovery_.map());
    const OwnWalk walk =
        WalkFromCaller(code, stacks, block.caller, scratch->frames(kOwnFrames + depth), depth);
    if (walk.end == WalkEnd::kTooDeep && depth < max_depth_) {
      depth = std::min(depth * 8, max_depth_);
      continue;
    }
    // A library allocates much of what it keeps as soon as it is loaded.
    if (!walk.complete && !std::exchange(has_waited, true) && MetNewCode(walk.frames, discovery_) &&
        WaitForCollector())
      continue;

    const auto labels = std::span(scratch->labels).first(PackLabels(stacks, scratch->labels));
    auto event = MakeEvent(walk, labels, block.type.substr(0, kLongestTypeName));
    auto live = MakeLiveBlock(block, count);
    if (event == nullptr || live == nullptr) return false;
    event->heap = live->heap;
    event->id = live->id;
    event->size = block.size;
    event->count = count;
    event->estimated_bytes = live->estimated_bytes;
    event->time = MonotonicTime();
    Identify(*event, first_id());
    const size_t bytes = Address::Of(std::to_address(event->type.end())) - Address::Of(event.get());
    queue_.Push(std::move(event), bytes);
    Follow(std::move(live));
    return true;
  }
}

void AllocationSampler::OnFree(MallocPtr<LiveBlock> block) {
  if (block == nullptr) return;
  block->time = MonotonicTime();
  queue_.Push(std::move(block), sizeof(LiveBlock));
}

// Waits until the collector has taken the backlog and seen every library. The collector may need a
// lock that this thread holds, so the wait has a limit, and after a timeout nobody waits again
// until the collector has moved. The wait yields rather than sleeps, since a sleep is a
// cancellation point.
bool AllocationSampler::WaitForCollector() {
  const nanoseconds now = MonotonicTime();
  const nanoseconds deadline = now + kLongestWait;
  while (collector_looked_at_.load() < now) {
    if (MonotonicTime() > deadline) collector_is_stuck_ = true;
    if (collector_is_stuck_) return false;
    collector_.Ring();
    std::this_thread::yield();
  }
  return true;
}

void AllocationSampler::OnLibrariesLoaded(nanoseconds looked_at) {
  collector_looked_at_ = looked_at;
  collector_is_stuck_ = false;
}

}  // namespace vmp::internal
