#include "vm_profiler/sample/collector.h"

#include <algorithm>

namespace vmp::internal {
namespace {

// A ring that fills up faster rings the doorbell.
constexpr nanoseconds kTimeBetweenPasses = std::chrono::milliseconds(20);

constexpr std::array<std::string_view, kStacklessCount> kStacklessNotes = {"kernel", "unsampled",
                                                                           "lost samples"};

}  // namespace

Collector::Collector(const CodeMap& code, ModuleTable& modules, std::mutex& mutex, Options options)
    : code_(code),
      modules_(modules),
      options_(options),
      mutex_(mutex),
      names_(code),
      recording_(code, modules) {
  recording_.unfinished().start_time = std::chrono::system_clock::now();
}

Status Collector::Start() {
  modules_.Refresh();
  return thread_.Start("vmp collector", [this] {
    while (!stopping_) {
      doorbell_.Wait(kTimeBetweenPasses);
      Collect();
    }
  });
}

Recording Collector::Stop() {
  stopping_ = true;
  doorbell_.Ring();
  thread_.Join();
  Collect();
  recording_.unfinished().duration = MonotonicTime() - start_time_;
  return std::move(recording_);
}

Collector::Source& Collector::AddThread(ThreadId id, std::string name, const ThreadStacks& stacks) {
  auto sampler = std::make_unique<ThreadSampler>(code_, stacks, doorbell_, options_.buffer_bytes,
                                                 options_.max_depth);
  const std::lock_guard lock(mutex_);
  auto& threads = recording_.unfinished().threads;
  threads.push_back({id, std::move(name)});
  return sources_.emplace_back(Source{std::move(sampler), threads.size() - 1});
}

void Collector::RenameThread(const Source& source, std::string name) {
  const std::lock_guard lock(mutex_);
  ThreadOf(source).name = std::move(name);
}

void Collector::NoteFailure(const Source& source, std::string failure) {
  const std::lock_guard lock(mutex_);
  ThreadOf(source).failure = std::move(failure);
}

void Collector::RemoveThread(Source& source) {
  const std::lock_guard lock(mutex_);
  source.removed = true;
}

void Collector::Collect() {
  const std::lock_guard lock(mutex_);
  names_.BeginPass();
  // Only samples from before the refresh are taken, so that it tells which of them to distrust.
  std::vector<size_t> sizes;
  sizes.reserve(sources_.size());
  for (const Source& source : sources_) sizes.push_back(source.sampler->ring().readable_size());
  for (const RegionId module : modules_.Refresh()) mistakable_modules_.insert(module);

  auto size = sizes.begin();
  for (const Source& source : sources_) {
    Drain(source, *size++);
    AddStacklessTime(source);
    ThreadOf(source).counts = source.sampler->counts();
  }
  sources_.remove_if([](const Source& source) { return source.removed; });
  names_.EndPass();
  std::erase_if(mistakable_modules_, [this](RegionId id) { return !code_.Describe({id}); });
}

void Collector::Drain(const Source& source, size_t size) {
  using Quality = Profile::Sample::Quality;
  while (size > 0) {
    SampleHeader header;
    size -= source.sampler->ring().Pop(header, frames_);
    const auto mistakable = std::ranges::find_if(frames_, [this](const SampledFrame& frame) {
      return mistakable_modules_.contains(frame.region);
    });
    if (mistakable != frames_.end()) {
      mistakable->region = RegionId::kNone;
      frames_.erase(mistakable + 1, frames_.end());
      header.end = WalkEnd::kUnknownCode;
      header.complete = false;
    }
    ThreadOf(source).samples.push_back(
        {header.time - start_time_, header.weight, recording_.AddStack(frames_, header.end),
         header.metric, header.complete ? Quality::kComplete : Quality::kIncomplete, header.end});
  }
}

// Dated like the latest sample, since a newer one may be in the ring already.
void Collector::AddStacklessTime(const Source& source) {
  auto& samples = ThreadOf(source).samples;
  for (size_t reason = 0; reason < kStacklessCount; ++reason) {
    const nanoseconds time = source.sampler->TakeStacklessTime(static_cast<Stackless>(reason));
    if (time.count() == 0) continue;
    samples.push_back({.time = samples.empty() ? nanoseconds(0) : samples.back().time,
                       .weight = time.count(),
                       .stack = recording_.AddNote(kStacklessNotes[reason]),
                       .quality = Profile::Sample::Quality::kNoStack});
  }
}

Profile::Thread& Collector::ThreadOf(const Source& source) {
  return recording_.unfinished().threads[source.thread_index];
}

}  // namespace vmp::internal
