#include "vm_profiler/outside/process_recording.h"

#include "vm_profiler/outside/code/runtime_names.h"
#include "vm_profiler/outside/late_names.h"
#include "vm_profiler/profile/nameless_share.h"
#include "vm_profiler/sources/packed_labels.h"

namespace vmp::internal {

Recording ProcessRecording::NewRecording() const {
  Recording recording(code_.map(), code_.modules(), &code_.nameless(),
                      std::bind_front(&RemoteChains::Describe, &code_.chains()));
  if (keeps_code_) recording.KeepCodeFrom(code_.target());
  return recording;
}

void ProcessRecording::InheritFrom(const ProcessRecording& parent) {
  script_sources_ = parent.script_sources_;
  BeginCountersAtLevelsOf(parent.recording_.profile());
  // The child has sampled no blocks yet.
  for (const std::string_view name : HeapRecorder::kCounterNames)
    recording_.profile().counters.erase(std::string(name));
}

void ProcessRecording::BeginCountersAtLevelsOf(const Profile& earlier) {
  for (const auto& [name, counter] : earlier.counters)
    recording_.profile().counters[name] = {counter.unit, {{{}, counter.points.back().value}}};
}

Profile::Sample ProcessRecording::Describe(const WalkedStack& stack, bool is_kernel_time,
                                           const Profile::LabelSet& labels) {
  using Quality = Profile::Sample::Quality;
  StackIndex index = recording_.AddWalk(stack.frames, stack.end);
  if (is_kernel_time) index = recording_.AddStack(index, recording_.AddNote(kKernelNote));
  return {.stack = index,
          .quality = stack.complete ? Quality::kComplete : Quality::kIncomplete,
          .end = stack.end,
          .labels = recording_.AddLabelSet(labels)};
}

// A sample that was held up on its way may arrive after a later one.
void ProcessRecording::AddSample(Profile::Thread& thread, Profile::Sample sample,
                                 nanoseconds time) {
  sample.time = InWindow(time);
  if (!thread.samples.empty()) sample.time = std::max(sample.time, thread.samples.back().time);
  thread.samples.push_back(sample);
  ++thread.counts.interrupts;
}

void ProcessRecording::AddAllocation(ThreadId thread, nanoseconds time, const BlockEvent& block,
                                     std::string_view type, const WalkedStack& stack,
                                     std::span<const char> packed_labels) {
  AllocationEvent event;
  event.heap = block.heap;
  event.id = block.id;
  event.estimated_bytes = block.estimated_bytes;
  event.size = block.size;
  event.count = block.count;
  event.thread = thread;
  event.complete = stack.complete;
  event.packed_labels = packed_labels;
  event.type = type;
  heaps_.AddAllocation(event, recording_.AddWalk(stack.frames, stack.end), InWindow(time),
                       recording_);
}

void ProcessRecording::AddFree(nanoseconds time, const BlockEvent& block) {
  heaps_.AddFree({.heap = block.heap, .id = block.id, .estimated_bytes = block.estimated_bytes},
                 InWindow(time), recording_);
}

void ProcessRecording::AddMarker(Profile::Thread& thread, Profile::Marker marker,
                                 const WalkedStack* stack, const Profile::LabelSet& labels) {
  marker.start = InWindow(marker.start);
  if (marker.end) marker.end = InWindow(*marker.end);
  if (stack != nullptr) marker.stack = recording_.AddWalk(stack->frames, stack->end);
  marker.labels = recording_.AddLabelSet(labels);
  thread.markers.push_back(std::move(marker));
}

void ProcessRecording::SetCounter(nanoseconds time, std::string_view name,
                                  const CounterEvent& level) {
  Profile::Counter& counter = recording_.profile().counters[std::string(name)];
  counter.unit = level.unit;
  counter.points.push_back({InWindow(time), level.value});
}

void ProcessRecording::SetScriptSource(std::string_view file, std::string_view text) {
  if (text.empty()) {
    script_sources_.erase(std::string(file));
  } else {
    script_sources_[std::string(file)] = std::make_shared<const std::string>(text);
  }
}

void ProcessRecording::NameGeneratedCode() {
  if (recording_.nameless_frames().empty()) return;
  code_.ReadListings();
  const Runtime* runtime = RuntimeOf(code_.target());
  CodeOwners& owners = code_.listed().owners();
  AddLateNames(recording_, window_began_, code_.nameless(), owners, runtime);
  if (runtime != nullptr && NamelessShare(recording_.profile()) >= kNamelessShareWorthTelling) {
    recording_.profile().warnings.insert("to name the code of " + std::string(runtime->name) +
                                         ", " + std::string(runtime->advice));
  }
  owners.ForgetReplaced(window_began_);
}

Profile ProcessRecording::TakeWindow(nanoseconds now) {
  if (code_.library_announces()) recording_.DropUncheckedCode();
  NameGeneratedCode();
  code_.nameless().ForgetPlaces();
  Profile ended = std::move(std::exchange(recording_, NewRecording()).profile());
  ended.duration = InWindow(now);
  ended.script_sources = script_sources_;
  window_began_ = now;
  BeginCountersAtLevelsOf(ended);
  return ended;
}

}  // namespace vmp::internal
