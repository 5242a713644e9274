#include "vm_profiler/alloc/allocation_sampler.h"

#include <thread>

#include "vm_profiler/alloc/byte_trials.h"
#include "vm_profiler/platform/thread_stacks.h"
#include "vm_profiler/sample/own_stack.h"
#include "vm_profiler/sample/packed_labels.h"

namespace vmp::internal {
namespace {

constexpr size_t kBacklogToRingAt = size_t{1} << 20;
constexpr size_t kLargestBacklog = size_t{32} << 20;
constexpr nanoseconds kLongestWait = std::chrono::milliseconds(250);
constexpr size_t kLongestTypeName = 1024;

// Too large for the stack of whoever called malloc. The frames are its extra bytes.
struct alignas(Frame) Scratch {
  std::span<Frame> frames(size_t count) { return {reinterpret_cast<Frame*>(this + 1), count}; }

  std::array<char, kMaxPackedLabelsSize> labels;
};

// These take two system calls, so they are kept for a while.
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

AllocationSampler::AllocationSampler(const CodeMap& code, Doorbell& collector, size_t max_depth)
    : code_(code), collector_(collector), max_depth_(max_depth) {}

void AllocationSampler::Configure(const AllocationOptions& options) {
  interval_ = options.interval;
  seed_ = options.seed.value_or(MonotonicTime().count());
  countdowns_seeded_ = 0;
}

void AllocationSampler::OnAllocation(const NewBlock& block, hook_support::Generation generation,
                                     hook_support::Countdown& countdown) {
  // A thread keeps to one interval until it sees the next generation, or its weights would be
  // wrong.
  if (countdown.generation != generation) countdown.interval = interval_;
  const ByteTrials trials(countdown.interval);
  if (countdown.generation != generation) {
    countdown.generation = generation;
    uint64_t seed = seed_;
    countdown.random_state = ByteTrials::NextRandom(seed) + ++countdowns_seeded_;
    countdown.random_state = ByteTrials::NextRandom(countdown.random_state);
    trials.Draw(countdown);
    if (countdown.Passes(generation, block.size)) return;
  }
  // Trials have no memory, so the rest of this block's bytes need none.
  trials.Draw(countdown);

  if (queue_.backlog_bytes() > kBacklogToRingAt) collector_.Ring();
  const bool has_room = queue_.backlog_bytes() < kLargestBacklog || WaitForCollector();
  if (!has_room || !Record(block, trials.InverseChance(block.size))) ++lost_;
}

bool AllocationSampler::Record(const NewBlock& block, double count) {
  const ThreadStacks& stacks = ThisThreadStacksWithoutLocks();
  constexpr size_t kUsualDepth = 128;
  size_t depth = std::min(kUsualDepth, max_depth_);
  for (bool has_waited = false;;) {
    const auto scratch = TryMake<Scratch>((kOwnFrames + depth) * sizeof(Frame));
    if (scratch == nullptr) return false;
    // The reader must outlast the push, so that the names outlast the collector's next pass.
    const CodeMap::Reader code(code_);
    const OwnWalk walk =
        WalkFromCaller(code, stacks, block.caller, scratch->frames(kOwnFrames + depth), depth);
    if (walk.end == WalkEnd::kTooDeep && depth < max_depth_) {
      depth = std::min(depth * 8, max_depth_);
      continue;
    }
    // A library allocates much of what it keeps as soon as it is loaded.
    if (!walk.complete && !std::exchange(has_waited, true) && MetNewCode(walk.frames) &&
        WaitForCollector())
      continue;

    const auto labels = std::span(scratch->labels).first(PackLabels(stacks, scratch->labels));
    auto event = MakeEvent(walk, labels, block.type.substr(0, kLongestTypeName));
    auto live = TryMake<LiveBlock>();
    if (event == nullptr || live == nullptr) return false;
    event->heap = live->heap = block.heap;
    event->id = live->id = AllocationId{Raw(first_id_) + sample_count_++};
    event->size = block.size;
    event->count = count;
    event->estimated_bytes = live->estimated_bytes =
        Profile::Allocation{.size = block.size, .count = count}.estimated_bytes();
    event->time = MonotonicTime();
    Identify(*event, first_id_);
    const size_t bytes = Address::Of(std::to_address(event->type.end())) - Address::Of(event.get());
    queue_.Push(std::move(event), bytes);
    live->address = block.address;
    Follow(std::move(live));
    return true;
  }
}

void AllocationSampler::Follow(MallocPtr<LiveBlock> block) {
  LiveTable& table = live(block->heap);
  OnFree(table.Insert(std::move(block)));
}

void AllocationSampler::OnFree(MallocPtr<LiveBlock> block) {
  if (block == nullptr) return;
  block->time = MonotonicTime();
  queue_.Push(std::move(block), sizeof(LiveBlock));
}

// Until it has taken the backlog and seen every library. It may need a lock that this thread holds,
// so the wait has a limit, and nobody waits again until it has moved. Sleeping would be a
// cancellation point.
bool AllocationSampler::WaitForCollector() {
  const uint64_t wanted = passes_begun_ + 1;
  const nanoseconds deadline = MonotonicTime() + kLongestWait;
  while (passes_with_libraries_ < wanted) {
    if (MonotonicTime() > deadline) collector_is_stuck_ = true;
    if (collector_is_stuck_) return false;
    collector_.Ring();
    std::this_thread::yield();
  }
  return true;
}

HeapEvents AllocationSampler::BeginPass() {
  ++passes_begun_;
  return queue_.TakeAll();
}

void AllocationSampler::OnLibrariesLoaded() {
  ++passes_with_libraries_;
  collector_is_stuck_ = false;
}

}  // namespace vmp::internal
