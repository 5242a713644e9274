#include "vm_profiler/outside/suspend/recorded_process.h"

#include "codemap/internal/registry.h"
#include "vm_profiler/outside/code/foreign_walks.h"

namespace vmp::internal {

using namespace std::chrono_literals;

RecordedProcess::RecordedProcess(std::unique_ptr<OtherProcess> process, Settings settings,
                                 nanoseconds window_began)
    : process_(std::move(process)), settings_(settings), window_began_(window_began) {}

Recording RecordedProcess::NewRecording() {
  Recording recording(map_, modules_, &nameless_,
                      std::bind_front(&RemoteChains::Describe, &chains_));
  if (settings_.keeps_code) recording.KeepCodeFrom(*process_);
  return recording;
}

void RecordedProcess::CatchUpWithImages() {
  process_->ReadImages();
  modules_.Refresh();
}

void RecordedProcess::Survey(bool is_new) {
  CatchUpWithImages();
  std::erase_if(threads_,
                [](const auto& entry) { return HasEnded(entry.second.watched.handle()); });
  for (const ThreadId id : process_->ListThreads()) {
    const auto [entry, is_added] = threads_.try_emplace(id, *this, id);
    Thread& thread = entry->second;
    // Since it was listed, it may have ended, and another process's thread may have got its id.
    if (is_added && !thread.watched.was_refused() &&
        ProcessId{GetProcessIdOfThread(thread.watched.handle())} != process_->id()) {
      threads_.erase(entry);
      continue;
    }
    // A thread may name itself at any time.
    if (std::string name = DescriptionOf(thread.watched.handle()); !name.empty())
      thread.name = std::move(name);
    if (!is_added) continue;
    const nanoseconds missed = TimesOf(thread.watched.handle()).total();
    if (is_new && settings_.clock != Clock::kWall && missed > 0ns)
      thread.OnUnseenTime(InterruptListener::Unseen::kUnsampled, missed);
    thread.watched.Arm(settings_.clock, settings_.period);
  }
}

void RecordedProcess::SampleEachThread(const SystemCalls& system_calls) {
  // Nothing can be walked until the process's loader has made its list.
  if (!process_->has_images()) CatchUpWithImages();
  if (!process_->has_images()) return;
  for (auto& [id, thread] : threads_) thread.watched.Look(*process_, system_calls);
}

// Sees to it that the map has what the process has at the address.
bool RecordedProcess::Fetch(Address address) {
  if (!process_->IsListedAt(address)) CatchUpWithImages();
  // Importing checks code that has no unwind data, which reading a single rule does not.
  Registry& registry = CodeMapAccess::Of(map_);
  registry.FindAndImport(address, {registry.current_epoch()});
  return vms_.Fetch(address);
}

// The descriptors are read while the thread is stopped, since it may just have begun to use them.
WalkResult RecordedProcess::Walk(const Context& context, Address teb) {
  process_->NoteTimePassed();
  nameless_.NoteTimePassed();
  chains_.AdvanceTo(MonotonicTime());
  vms_.Refresh(
      [this](std::string problem) { recording_.profile().warnings.insert(std::move(problem)); });
  for (const Address table : vms_.ChainTables()) chains_.AddPublishedAt(table);
  vms_.ForgetWhatHasChanged();

  const Address stacks = vms_.StacksOfThread(teb);
  const auto walk_with = [&](Tracer* tracer) {
    return WalkInPlace(map_, *process_, context.registers, stacks,
                       std::bind_front(&RecordedProcess::Fetch, this), frames_, tracer,
                       context.signal_stack)
        .result;
  };
  // Most processes have a rule for all of their code, and are spared a tracer's memory.
  const bool had_tracer = nameless_.has_tracer();
  WalkResult walk = walk_with(had_tracer ? nameless_.tracer() : nullptr);
  if (!had_tracer && !walk.complete && walk.end != WalkEnd::kTooDeep)
    walk = walk_with(nameless_.tracer());
  walk = chains_.Merge(context.registers, teb, frames_, walk);
  nameless_.Locate(std::span(frames_).first(walk.frame_count),
                   [](RegionId id) { return id == RegionId::kNone; });
  return walk;
}

Profile RecordedProcess::TakeWindow(nanoseconds now) {
  Profile profile = std::move(std::exchange(recording_, NewRecording()).profile());
  nameless_.ForgetPlaces();
  profile.duration = now - std::exchange(window_began_, now);
  profile.program = process_->ProgramName();
  profile.process_id = Raw(process_->id());
  profile.clock = settings_.clock;
  profile.interval = settings_.period;
  return profile;
}

RecordedProcess::Thread::Thread(RecordedProcess& owner, ThreadId id)
    : watched(id, *this),
      name(owner.process().ProgramName()),
      owner_(owner),
      serial_(SerialOf(watched.handle())),
      last_cpu_time_(TimesOf(watched.handle()).total()) {}

Profile::Thread& RecordedProcess::Thread::Record() {
  return owner_.recording_.AddThread(watched.id(), serial_, name);
}

void RecordedProcess::Thread::OnInterrupt(const Context& context, nanoseconds weight) {
  AddSample(context, weight, /*is_kernel_time=*/false);
}

void RecordedProcess::Thread::OnKernelTime(const Context& context, nanoseconds time) {
  AddSample(context, time, /*is_kernel_time=*/true);
}

void RecordedProcess::Thread::OnUnseenTime(Unseen reason, nanoseconds time) {
  owner_.recording_.AddStacklessTime(
      Record(), reason == Unseen::kKernel ? Stackless::kKernel : Stackless::kUnsampled, time,
      owner_.settings_.clock == Clock::kWall ? 0ns : time);
}

void RecordedProcess::Thread::AddSample(const Context& context, nanoseconds weight,
                                        bool is_kernel_time) {
  const nanoseconds time = MonotonicTime() - owner_.window_began_;
  const WalkResult walk = owner_.Walk(context, watched.teb());
  std::vector<SampledFrame> frames;
  ForEachSampledFrame(std::span(owner_.frames_).first(walk.frame_count),
                      [&frames](SampledFrame frame) { frames.push_back(frame); });
  Recording& recording = owner_.recording_;
  StackIndex stack = recording.AddWalk(frames, walk.end);
  if (is_kernel_time) stack = recording.AddStack(stack, recording.AddNote(kKernelNote));

  nanoseconds cpu_time = weight;
  if (owner_.settings_.clock == Clock::kWall) {
    cpu_time = std::clamp(TimesOf(watched.handle()).total() - last_cpu_time_, 0ns, weight);
    last_cpu_time_ += cpu_time;
  }
  using Quality = Profile::Sample::Quality;
  Profile::Thread& record = Record();
  record.samples.push_back({.time = time,
                            .weight = weight.count(),
                            .stack = stack,
                            .quality = walk.complete ? Quality::kComplete : Quality::kIncomplete,
                            .end = walk.end,
                            .cpu_time = cpu_time});
  ++record.counts.interrupts;
}

}  // namespace vmp::internal
