#include "vm_profiler/session/collector.h"

#include <algorithm>

#include "codemap/internal/out_of_memory.h"
#include "vm_profiler/alloc/active_sampler.h"
#include "vm_profiler/profile/profile_merger.h"
#include "vm_profiler/sources/own_stack.h"

namespace vmp::internal {
namespace {

using Quality = Profile::Sample::Quality;

// A ring that fills up faster rings the doorbell. Until a listing has been read again, code at a
// reused address cannot be named, so those are read more often.
constexpr nanoseconds kTimeBetweenPasses = std::chrono::milliseconds(50);
constexpr nanoseconds kTimeBetweenListings = std::chrono::milliseconds(20);
constexpr nanoseconds kTimeBetweenFindingThreads = std::chrono::milliseconds(10);
constexpr nanoseconds kWaitForFork = std::chrono::milliseconds(1);
constexpr nanoseconds kLongestLook = std::chrono::milliseconds(200);
constexpr int kSegmentsKept = 8;

}  // namespace

Collector::Collector(Discovery& discovery, const ProfilerOptions& options)
    : discovery_(discovery),
      options_(options),
      finisher_(discovery, options),
      sample_(options.max_depth),
      recording_(NewRecording()) {
  CodeMapAccess::Of(discovery.map()).AddHold(names_);
}

Collector::~Collector() {
  Stop();
  CodeMapAccess::Of(discovery_.map()).RemoveHold(names_);
}

Recording Collector::NewRecording() const {
  Recording recording(discovery_.map(), discovery_.modules(), &finisher_.nameless());
  if (options_.keep_code) recording.KeepCodeFrom(discovery_.target());
  return recording;
}

Status Collector::Start(SampleSource& source) {
  // The first pass is at once, since a JIT may have listed code already.
  if (options_.read_jit_listings) doorbell_.Ring();
  Status started = FailIfOutOfMemory([&] {
    return thread_.emplace().Start(
        "vmp collector", [this, &source, state = thread_state_] { RunThread(*state, source); });
  });
  if (!started.ok()) thread_.reset();
  return started;
}

// With very many threads, they are looked for less often, so that it takes a fiftieth of a CPU.
nanoseconds Collector::TimeBetweenPasses(nanoseconds finding_threads_took) const {
  const nanoseconds usual = options_.read_jit_listings ? kTimeBetweenListings : kTimeBetweenPasses;
  if (!options_.sample_all_threads) return usual;
  return std::clamp(finding_threads_took * 50, kTimeBetweenFindingThreads, usual);
}

void Collector::RunThread(std::atomic<ThreadState>& state, SampleSource& source) {
  const auto change = [&state](ThreadState from, ThreadState to) {
    return state.compare_exchange_strong(from, to);
  };
  Discovery& discovery = discovery_;
  for (nanoseconds finding_threads_took{}; state == ThreadState::kRunning;) {
    doorbell_.Wait(TimeBetweenPasses(finding_threads_took));
    while (IsForkUnderWay() && state == ThreadState::kRunning) doorbell_.Wait(kWaitForFork);
    if (!change(ThreadState::kRunning, ThreadState::kLooking)) return;
    Discovery::Look look = discovery.TakeLook();
    if (!change(ThreadState::kLooking, ThreadState::kRunning)) return;  // `this` may be gone.

    if (options_.sample_all_threads) {
      const nanoseconds began = ThisThreadCpuTime();
      SkipIfOutOfMemory([&] { source.FindThreads(); });
      finding_threads_took = ThisThreadCpuTime() - began;
    }
    const std::lock_guard pass(pass_mutex_);
    // What a failed pass leaves in the rings waits for the next, or is counted as they fill up.
    SkipIfOutOfMemory([&] { Collect(std::move(look)); });
    if (options_.keep_last.count() == 0) continue;
    const std::lock_guard lock(mutex_);
    SkipIfOutOfMemory([this] { ForgetOldSegments(); });
  }
}

void Collector::Stop() {
  if (!thread_) return;
  if (allocations_) active_sampler::Disconnect();
  const ThreadState was = thread_state_->exchange(ThreadState::kStopped);
  doorbell_.Ring();
  // A look waits for the loader's lock, which our own caller may be holding.
  was == ThreadState::kLooking ? thread_->JoinOrDetach(kLongestLook) : thread_->Join();
  thread_.reset();
}

// The child of a fork has no collector thread, and never uses or destroys this object.
void Collector::AbandonAfterFork() {
  if (allocations_.release() != nullptr) active_sampler::AbandonAfterFork();
  names_.HoldNothing();
}

void Collector::ConfigureAllocations(const AllocationOptions& options) {
  const std::lock_guard lock(mutex_);
  if (!allocations_)
    allocations_ = std::make_unique<AllocationSampler>(discovery_, doorbell_, options_.max_depth);
  allocations_->Configure(options);
  has_sampled_native_heap_ |= options.native;
  repeats_live_blocks_ = options.repeat_live_blocks;
}

void Collector::SetHeapsSampled(bool native, bool managed) {
  if (allocations_) active_sampler::Connect(*allocations_, native, managed);
}

void Collector::TakeWindow(Discovery::Look look, std::list<Profile>& window) {
  const std::lock_guard pass(pass_mutex_);
  if (*thread_state_ == ThreadState::kStopped) look.time = nanoseconds::max();
  Collect(std::move(look));
  const std::lock_guard lock(mutex_);
  EndRecording();
  window.splice(window.end(), segments_);
}

// Adds the recording to the segments. The next one begins with the counters' levels, and perhaps
// the live blocks. All that allocates comes first, so that a failure loses nothing.
void Collector::EndRecording() {
  recording_.CheckKeptCode();  // The last pass may have failed before it could.
  const nanoseconds now = MonotonicTime();
  Profile& ended = recording_.profile();
  ended.start_time = monotonic_epoch_ + recording_began_;
  ended.duration = now - recording_began_;
  // Memory may have run out before a counter's first point.
  std::erase_if(ended.counters, [](const auto& entry) { return entry.second.points.empty(); });
  Recording next = NewRecording();
  for (const auto& [name, counter] : ended.counters)
    next.profile().counters[name] = {counter.unit, {{{}, counter.points.back().value}}};
  if (allocations_) {
    ended.allocation_interval = allocations_->interval();
    ended.lost_allocations += allocations_->TakeLostCount();
    if (has_sampled_native_heap_) active_sampler::WarnOfUnseenAllocations(ended);
    if (repeats_live_blocks_ && *thread_state_ != ThreadState::kStopped)
      CarryOverLiveBlocks(ended, next);
  }
  segments_.push_back(std::move(ended));

  recording_ = std::move(next);
  recording_began_ = now;
  for (SampledThread& thread : threads_) thread.is_in_recording = false;
}

void Collector::ForgetOldSegments() {
  if (SinceRecordingBegan(MonotonicTime()) < options_.keep_last / kSegmentsKept) return;
  EndRecording();
  const auto oldest_wanted = monotonic_epoch_ + recording_began_ - options_.keep_last;
  while (segments_.front().start_time + segments_.front().duration < oldest_wanted)
    segments_.pop_front();
}

SampleQueue& Collector::AddThread(const ThreadIdentity& thread) {
  std::list<SampledThread> added;
  SampleQueue& queue = added.emplace_back(thread, options_, doorbell_);
  const std::lock_guard lock(mutex_);
  threads_.splice(threads_.end(), added);
  return queue;
}

void Collector::RenameThread(SampleQueue& thread, std::string name) {
  const std::lock_guard lock(mutex_);
  static_cast<SampledThread&>(thread).identity.name = std::move(name);
  static_cast<SampledThread&>(thread).is_in_recording = false;
}

void Collector::NoteFailure(SampleQueue& thread, std::string failure) {
  const std::lock_guard lock(mutex_);
  ThreadOf(static_cast<SampledThread&>(thread).identity).failure = std::move(failure);
}

void Collector::RemoveThread(SampleQueue& thread) {
  const std::lock_guard lock(mutex_);
  static_cast<SampledThread&>(thread).is_removed = true;
}

void Collector::AddMarker(const ThreadIdentity& thread, const Marker& marker, Address caller) {
  const nanoseconds now = MonotonicTime();
  const ThreadStacks& stacks = ThisThreadStacks();
  std::array<char, kMaxPackedLabelsSize> packed;
  const Profile::LabelSet labels =
      UnpackLabels(std::span(packed).first(PackLabels(stacks, packed)));

  const std::lock_guard lock(mutex_);
  Profile::Marker added{std::string(marker.name), std::string(marker.detail),
                        SinceRecordingBegan(now)};
  if (marker.start) {
    added.end = added.start;
    added.start = SinceRecordingBegan(std::min(now, marker.start->time_since_epoch()));
  }
  added.labels = recording_.AddLabelSet(labels);
  if (marker.with_stack) {
    std::vector<Frame> buffer(kOwnFrames + options_.max_depth);
    const OwnWalk walk = WalkFromCaller(CodeMap::Reader(discovery_.map()), stacks, caller, buffer,
                                        options_.max_depth);
    std::vector<SampledFrame> frames;
    ForEachSampledFrame(walk.frames, [&frames](SampledFrame frame) { frames.push_back(frame); });
    added.stack = recording_.AddWalk(frames, walk.end);
  }
  ThreadOf(thread).markers.push_back(std::move(added));
}

void Collector::SetCounter(std::string_view name, int64_t value, CounterUnit unit) {
  const std::lock_guard lock(mutex_);
  Profile::Counter& counter = recording_.profile().counters[std::string(name)];
  counter.unit = unit;
  counter.points.push_back({SinceRecordingBegan(MonotonicTime()), value});
}

// A pass that cannot catch up with the libraries drains nothing, or samples could get stale names.
void Collector::Collect(Discovery::Look look) {
  if (look.ran_out_of_memory) throw std::bad_alloc();
  std::unique_lock lock(mutex_);
  std::vector<SampledThread*> threads;
  threads.reserve(threads_.size());
  for (SampledThread& thread : threads_) {
    thread.size_to_drain = thread.ring().readable_size();
    thread.was_removed = thread.is_removed;
    if (thread.size_to_drain > 0 || !thread.is_in_recording || !thread.has_nothing_to_take())
      threads.push_back(&thread);
  }
  AllocationSampler* const allocations = allocations_.get();
  lock.unlock();

  if (allocations != nullptr) allocations->events().TakeIn();
  finisher_.FindNewCode(std::move(look.images));
  if (allocations != nullptr) {
    allocations->OnLibrariesLoaded(look.time);
    while (const MallocPtr<HeapEvent> event = allocations->events().Pop(look.time)) {
      if (SkipIfOutOfMemory([&] { RecordHeapEvent(*event); })) continue;
      allocations->CountLost();
      throw std::bad_alloc();
    }
  }
  for (SampledThread* thread : threads) {
    Drain(*thread, look.time);
    AddCountsAndStacklessTime(*thread);
  }

  lock.lock();
  recording_.CheckKeptCode();
  threads_.remove_if(
      [](const SampledThread& thread) { return thread.was_removed && thread.size_to_drain == 0; });
  CodeMapAccess::Of(discovery_.map()).AdvanceHold(names_, look.oldest_pinned);
}

void Collector::Drain(SampledThread& thread, nanoseconds up_to) {
  while (thread.size_to_drain > 0 && thread.ring().next_time() <= up_to) {
    thread.size_to_drain -= thread.ring().Pop(sample_);
    const SampleFacts& facts = sample_.facts;
    const bool is_kept = SkipIfOutOfMemory([&] {
      finisher_.FinishSuspendedWalk(sample_);
      finisher_.CutAtAmbiguousCode(sample_);
      const Profile::LabelSet labels = UnpackLabels(sample_.packed_labels);
      const std::lock_guard lock(mutex_);
      StackIndex stack = recording_.AddWalk(sample_.frames, facts.end);
      if (facts.is_kernel_time) stack = recording_.AddStack(stack, recording_.AddNote(kKernelNote));
      const Profile::Sample sample{SinceRecordingBegan(facts.time),
                                   facts.weight.count(),
                                   stack,
                                   facts.complete ? Quality::kComplete : Quality::kIncomplete,
                                   facts.end,
                                   recording_.AddLabelSet(labels),
                                   facts.cpu_time};
      ThreadOf(thread.identity).samples.push_back(sample);
    });
    if (is_kept) continue;
    thread.CountLostToFullBuffer(facts.weight);
    throw std::bad_alloc();  // The rest stay in the ring, for a pass that has memory.
  }
}

void Collector::RecordHeapEvent(HeapEvent& event) {
  if (event.kind == HeapEvent::Kind::kFree) {
    const std::lock_guard lock(mutex_);
    heaps_.AddFree(event, SinceRecordingBegan(event.time), recording_);
    return;
  }
  auto& allocation = static_cast<AllocationEvent&>(event);
  sample_.facts = {.time = event.time, .end = allocation.end, .complete = allocation.complete};
  sample_.frames.assign(allocation.frames.begin(), allocation.frames.end());
  finisher_.CutAtAmbiguousCode(sample_);
  allocation.complete = sample_.facts.complete;

  const std::lock_guard lock(mutex_);
  const StackIndex stack = recording_.AddWalk(sample_.frames, sample_.facts.end);
  heaps_.AddAllocation(allocation, stack, SinceRecordingBegan(event.time), recording_);
}

void Collector::AddCountsAndStacklessTime(SampledThread& thread) {
  const std::lock_guard lock(mutex_);
  Profile::Thread& recorded = ThreadOf(thread.identity);
  thread.is_in_recording = true;
  for (size_t reason = 0; reason < kStacklessCount; ++reason) {
    const nanoseconds time = thread.TakeStacklessTime(static_cast<Stackless>(reason));
    if (time.count() == 0) continue;
    const bool is_kept = SkipIfOutOfMemory([&] {
      recording_.AddStacklessTime(recorded, static_cast<Stackless>(reason), time,
                                  options_.clock == Clock::kWall ? nanoseconds(0) : time);
    });
    if (is_kept) continue;
    thread.AddStacklessTime(static_cast<Stackless>(reason), time);
    throw std::bad_alloc();
  }
  recorded.counts += thread.TakeCounts();
}

Profile::Thread& Collector::ThreadOf(const ThreadIdentity& thread) {
  return recording_.AddThread(thread.id, thread.serial, thread.name);
}

// A sample that was on its way when the last window ended counts as the first of this one.
nanoseconds Collector::SinceRecordingBegan(nanoseconds monotonic_time) const {
  return std::max(monotonic_time - recording_began_, nanoseconds(0));
}

}  // namespace vmp::internal
