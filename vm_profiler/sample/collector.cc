#include "vm_profiler/sample/collector.h"

#include <algorithm>

#include "codemap/internal/out_of_memory.h"
#include "vm_profiler/alloc/switchboard.h"
#include "vm_profiler/profile/profile_merger.h"
#include "vm_profiler/sample/own_stack.h"

namespace vmp::internal {
namespace {

using Quality = Profile::Sample::Quality;

// A ring that fills up faster rings the doorbell. Until a listing has been read again, code at a
// reused address cannot be named, so those are read more often.
constexpr nanoseconds kTimeBetweenPasses = std::chrono::milliseconds(50);
constexpr nanoseconds kTimeBetweenListings = std::chrono::milliseconds(20);
constexpr int kSegmentsKept = 8;

constexpr std::array<std::string_view, kStacklessCount> kStacklessNotes = {"kernel", "unsampled",
                                                                           "lost samples"};

}  // namespace

Collector::Collector(ProcessCode& code, JitListings& listings, ForkSafeMutex& mutex,
                     const ProfilerOptions& options)
    : code_(code),
      listings_(listings),
      options_(options),
      mutex_(mutex),
      names_(code.map),
      recording_(code.map, code.modules) {
  frames_.reserve(options.max_depth);
  packed_labels_.reserve(kMaxPackedLabelsSize);
}

Status Collector::Start() {
  code_.modules.Refresh();
  if (options_.read_jit_listings) {
    const std::lock_guard lock(mutex_);
    listings_.Refresh(mistakable_);
  }
  return thread_.Start("vmp collector", [this] {
    while (!stopping_) {
      doorbell_.Wait(options_.read_jit_listings ? kTimeBetweenListings : kTimeBetweenPasses);
      const std::lock_guard lock(mutex_);
      // What a failed pass leaves in the rings waits for the next, or is counted as they fill up.
      SkipIfOutOfMemory([this] { Collect(); });
      if (options_.keep_last.count() > 0) SkipIfOutOfMemory([this] { ForgetOldSegments(); });
    }
  });
}

void Collector::Stop() {
  if (allocations_) switchboard::Disconnect();
  stopping_ = true;
  doorbell_.Ring();
  thread_.Join();
}

void Collector::AbandonAfterFork() {
  if (allocations_.release() != nullptr) switchboard::AbandonAfterFork();
}

void Collector::SampleAllocations(const AllocationOptions& options) {
  const std::lock_guard lock(mutex_);
  if (!allocations_)
    allocations_ = std::make_unique<AllocationSampler>(code_.map, doorbell_, options_.max_depth);
  allocations_->Configure(options);
  repeats_live_blocks_ = options.repeat_live_blocks;
}

void Collector::SetHeapsSampled(bool native, bool managed) {
  if (allocations_) switchboard::Connect(*allocations_, native, managed);
}

Profile Collector::TakeWindow() {
  std::unique_lock lock(mutex_);
  Collect();
  Profile latest = EndRecording();
  if (options_.keep_last.count() == 0) return latest;
  std::deque<Profile> segments = std::exchange(segments_, {});
  lock.unlock();

  const ProfileMerger::Options recent{.since =
                                          latest.start_time + latest.duration - options_.keep_last};
  segments.push_back(std::move(latest));
  ProfileMerger merger;
  for (const Profile& segment : segments) merger.Add(segment, recent);
  return std::move(merger).Finish();
}

// The next recording begins with the counters' levels, and perhaps the live blocks.
Profile Collector::EndRecording() {
  Profile ended =
      std::move(std::exchange(recording_, Recording(code_.map, code_.modules)).profile());
  for (Source& source : sources_) source.is_in_recording = false;
  // Memory may have run out before a counter's first point.
  std::erase_if(ended.counters, [](const auto& entry) { return entry.second.points.empty(); });
  const nanoseconds began = std::exchange(recording_began_, MonotonicTime());
  ended.start_time = monotonic_epoch_ + began;
  ended.duration = recording_began_ - began;
  for (const auto& [name, counter] : ended.counters) {
    recording_.profile().counters[name] = {counter.unit, {{{}, counter.points.back().value}}};
  }
  if (allocations_) {
    ended.allocation_interval = allocations_->interval();
    ended.lost_allocations = allocations_->TakeLostCount();
    if (repeats_live_blocks_ && !stopping_) CarryOverLiveBlocks(ended, recording_);
  }
  return ended;
}

void Collector::ForgetOldSegments() {
  if (SinceRecordingBegan(MonotonicTime()) < options_.keep_last / kSegmentsKept) return;
  segments_.push_back(EndRecording());
  const auto oldest_wanted = monotonic_epoch_ + recording_began_ - options_.keep_last;
  while (segments_.front().start_time + segments_.front().duration < oldest_wanted)
    segments_.pop_front();
}

Collector::Source& Collector::AddThread(const ThreadIdentity& thread, const ThreadStacks& stacks) {
  auto sampler = std::make_unique<ThreadSampler>(code_.map, stacks, doorbell_, options_);
  const std::lock_guard lock(mutex_);
  return sources_.emplace_back(Source{thread, std::move(sampler)});
}

void Collector::RenameThread(Source& source, std::string name) {
  const std::lock_guard lock(mutex_);
  source.thread.name = std::move(name);
  source.is_in_recording = false;
}

void Collector::NoteFailure(const Source& source, std::string failure) {
  const std::lock_guard lock(mutex_);
  ThreadOf(source.thread).failure = std::move(failure);
}

void Collector::RemoveThread(Source& source) {
  const std::lock_guard lock(mutex_);
  source.removed = true;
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
    const OwnWalk walk =
        WalkFromCaller(CodeMap::Reader(code_.map), stacks, caller, buffer, options_.max_depth);
    frames_.clear();
    ForEachSampledFrame(walk.frames, [this](SampledFrame frame) { frames_.push_back(frame); });
    added.stack = recording_.AddWalk(frames_, walk.end);
  }
  ThreadOf(thread).markers.push_back(std::move(added));
}

void Collector::SetCounter(std::string_view name, int64_t value, CounterUnit unit) {
  const std::lock_guard lock(mutex_);
  Profile::Counter& counter = recording_.profile().counters[std::string(name)];
  counter.unit = unit;
  counter.points.push_back({SinceRecordingBegan(MonotonicTime()), value});
}

void Collector::Collect() {
  names_.BeginPass();
  // Only samples from before the refresh are taken, so that it tells which of them to distrust.
  std::vector<size_t> sizes;
  sizes.reserve(sources_.size());
  for (const Source& source : sources_) sizes.push_back(source.sampler->ring().readable_size());
  HeapEvents heap_events = allocations_ ? allocations_->BeginPass() : HeapEvents(nullptr);
  SkipIfOutOfMemory([this] { RefreshCode(); });
  if (allocations_) allocations_->OnLibrariesLoaded();

  while (const MallocPtr<HeapEvent> event = heap_events.Pop()) {
    if (!SkipIfOutOfMemory([&] { RecordHeapEvent(*event); })) allocations_->CountLost();
  }
  auto size = sizes.begin();
  for (Source& source : sources_) {
    const size_t readable = *size++;
    if (readable == 0 && source.is_in_recording && source.sampler->is_quiet()) continue;
    Profile::Thread& thread = ThreadOf(source.thread);
    source.is_in_recording = true;
    Drain(source, readable, thread);
    AddStacklessTime(source, thread);
    thread.counts += source.sampler->TakeCounts();
  }
  sources_.remove_if([](const Source& source) { return source.removed; });
  names_.EndPass();
  std::erase_if(mistakable_,
                [this](const auto& entry) { return !code_.map.Describe({entry.first}); });
}

void Collector::RefreshCode() {
  for (const RegionId module : code_.modules.Refresh()) mistakable_.try_emplace(module);
  if (options_.read_jit_listings) listings_.Refresh(mistakable_);
}

void Collector::Drain(const Source& source, size_t size, Profile::Thread& thread) {
  while (size > 0) {
    SampleHeader header;
    size -= source.sampler->ring().Pop(header, frames_, packed_labels_);
    const bool is_kept = SkipIfOutOfMemory([&] {
      const StackIndex stack = AddWalk(header.time, header.end, header.complete);
      thread.samples.push_back({SinceRecordingBegan(header.time), header.weight, stack,
                                header.complete ? Quality::kComplete : Quality::kIncomplete,
                                header.end, recording_.AddLabelSet(UnpackLabels(packed_labels_)),
                                header.cpu_time});
    });
    if (!is_kept) source.sampler->CountDropped(nanoseconds(header.weight));
  }
}

void Collector::RecordHeapEvent(HeapEvent& event) {
  const nanoseconds time = SinceRecordingBegan(event.time);
  if (event.kind == HeapEvent::Kind::kFree) {
    heaps_.AddFree(event, time, recording_);
    return;
  }
  auto& allocation = static_cast<AllocationEvent&>(event);
  frames_.assign(allocation.frames.begin(), allocation.frames.end());
  const StackIndex stack = AddWalk(allocation.time, allocation.end, allocation.complete);
  heaps_.AddAllocation(allocation, stack, time, recording_);
}

// Adds `frames_`, as far as the first one that may have been taken for code that was there before.
StackIndex Collector::AddWalk(nanoseconds time, WalkEnd& end, bool& complete) {
  const auto mistakable = std::ranges::find_if(frames_, [&](const SampledFrame& frame) {
    const auto found = mistakable_.find(frame.region);
    return found != mistakable_.end() && time >= found->second;
  });
  if (mistakable != frames_.end()) {
    mistakable->region = RegionId::kNone;
    frames_.erase(mistakable + 1, frames_.end());
    end = WalkEnd::kUnknownCode;
    complete = false;
  }
  return recording_.AddWalk(frames_, end);
}

// Dated like the latest sample, since a newer one may be in the ring already.
void Collector::AddStacklessTime(const Source& source, Profile::Thread& thread) {
  for (size_t reason = 0; reason < kStacklessCount; ++reason) {
    const nanoseconds time = source.sampler->TakeStacklessTime(static_cast<Stackless>(reason));
    if (time.count() == 0) continue;
    const bool is_kept = SkipIfOutOfMemory([&] {
      thread.samples.push_back(
          {.time = thread.samples.empty() ? nanoseconds(0) : thread.samples.back().time,
           .weight = time.count(),
           .stack =
               recording_.AddStack(StackIndex::kNone, recording_.AddNote(kStacklessNotes[reason])),
           .quality = Quality::kNoStack,
           .cpu_time = options_.clock == Clock::kWall ? nanoseconds(0) : time});
    });
    if (!is_kept) source.sampler->AddStacklessTime(static_cast<Stackless>(reason), time);
  }
}

Profile::Thread& Collector::ThreadOf(const ThreadIdentity& thread) {
  return recording_.AddThread(thread.id, thread.serial, thread.name);
}

// A sample that was on its way when the last window ended counts as the first of this one.
nanoseconds Collector::SinceRecordingBegan(nanoseconds monotonic_time) const {
  return std::max(monotonic_time - recording_began_, nanoseconds(0));
}

}  // namespace vmp::internal
