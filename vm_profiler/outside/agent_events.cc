#include "vm_profiler/outside/agent_events.h"

#include "codemap/eh_frame/byte_reader.h"
#include "vm_profiler/sources/packed_labels.h"
#include "vm_profiler/walk/copied_chains.h"

namespace vmp::internal {
namespace {

using namespace std::chrono_literals;

// These bounds keep the sums of a profile from overflowing, whatever a process sends.
nanoseconds Plausible(nanoseconds time) { return std::clamp<nanoseconds>(time, 0ns, 1h); }

bool IsPlausible(const BlockEvent& block) {
  constexpr int64_t kMostBytes = int64_t{1} << 48;
  const double bytes = static_cast<double>(block.size) * block.count;
  return block.heap <= Profile::Heap::kManaged && block.count >= 0 && block.count < kMostBytes &&
         bytes < kMostBytes && block.estimated_bytes >= 0 && block.estimated_bytes < kMostBytes;
}

class EventApplier {
 public:
  EventApplier(const AgentEvent& event, nanoseconds time, const Plan& plan,
               FollowedProcess& process)
      : event_(event), time_(time), plan_(plan), process_(process) {}

  void Apply(bool is_recording) {
    NoteDroppedEvents();
    // The agent will not send these again, even if the stack that they came with is not wanted.
    ImportDescriptions(event_.stack, process_.code().chains());
    switch (event_.header.kind) {
      case EventKind::kProgramStarted:
      case EventKind::kForked:
        process_.has_had_agent = true;
        return;
      case EventKind::kProblem:
        process_.Complain(std::string(event_.Text(0).substr(0, 500)));
        return;
      case EventKind::kSignalWithdrawn:
        WithdrawSignal();
        return;
      case EventKind::kLibraryLinked:
        process_.code().set_library_announces();
        return;
      case EventKind::kChainAdopted:
        process_.agent_reads_chains = true;
        return;
      case EventKind::kListingSwitchedOn:
        process_.NoteListingSwitchedOn(event_.Text(0));
        return;
      case EventKind::kSample:
        if (is_recording) AddSample();
        return;
      default:
        ApplyToThread(is_recording);
        ApplyToCode();
        ApplyToRecording();
    }
  }

 private:
  FollowedThread& thread() { return process_.ThreadOf(event_.header.thread); }

  void NoteDroppedEvents() {
    if (event_.header.dropped <= process_.dropped_events) return;
    process_.dropped_events = event_.header.dropped;
    process_.code().announced().ForgetAll();
    process_.Complain(kDroppedEventsProblem);
  }

  void WithdrawSignal() {
    for (auto& [id, thread] : process_.threads()) {
      thread.signal_role.reset();
      thread.signals.reset();
    }
    process_.may_stop_from = {};
    if (!plan_.copies_stacks() && !plan_.stops_threads())
      process_.Complain("a process could not be sampled, since " + std::string(event_.Text(0)));
  }

  void ApplyToThread(bool is_recording) {
    switch (event_.header.kind) {
      case EventKind::kThreadAdopted:
        thread().signal_role = std::min(event_.As<SignalRole>(0), SignalRole::kEverything);
        break;
      case EventKind::kThreadFailed:
        if (thread().signals || (plan_.copies_stacks() && !thread().has_records)) break;
        thread().signal_role.reset();
        if (plan_.stops_threads()) break;
        process_.RecordOf(thread()).failure =
            std::string(event_.Text(0)).append(": ").append(event_.Text(1)).substr(0, 200);
        break;
      case EventKind::kThreadSettled:
        if (plan_.has_perf_events && plan_.uses_cpu_clock()) break;
        if (!thread().is_named_by_vm) thread().name = event_.Text(1);
        if (is_recording)
          process_.AddStacklessTime(thread(), Stackless::kUnsampled,
                                    Plausible(event_.As<nanoseconds>(0)));
        break;
      case EventKind::kExecBegins:
        // Nothing may tell us of the next program, so `vmp` has to be ready to sample that itself.
        if (!plan_.has_perf_events) thread().signal_role.reset();
        process_.may_stop_from = time_ + kTimeForAgentToStart;
        break;
      case EventKind::kThreadHasRecords:
        thread().has_records = true;
        break;
      case EventKind::kThreadNamed:
        thread().name = event_.Text(0);
        thread().is_named_by_vm = true;
        break;
      case EventKind::kThreadSwitchedOn:
      case EventKind::kThreadSwitchedOff:
        if (FollowedThread* switched = process_.FindThread(event_.As<ThreadId>(0))) {
          switched->is_switched_off = event_.header.kind == EventKind::kThreadSwitchedOff;
          switched->time.Restart(time_);
        }
        break;
      default:
        break;
    }
  }

  void ApplyToCode() {
    AnnouncedCode& code = process_.code().announced();
    switch (event_.header.kind) {
      case EventKind::kRegionAdded:
        code.AddRegion(event_.As<RegionEvent>(0), event_.Text(1));
        return;
      case EventKind::kInferenceJob:
        if (std::optional<InferenceJob> job = InferenceJob::Parse(
                {event_.Text(0), event_.Text(1), event_.Text(2), event_.Text(3)}))
          code.AddInferenceJob(std::move(*job));
        return;
      case EventKind::kRegionMoved:
        code.MoveRegion(event_.As<RegionEvent>(0));
        return;
      case EventKind::kRegionRemoved:
        code.RemoveRegion(event_.As<RegionEvent>(0));
        return;
      case EventKind::kFramesRegistered:
        code.RegisterFrames(event_.As<Address>(0), event_.Text(1), event_.As<Address>(2),
                            event_.Text(3), event_.As<Address>(4));
        return;
      case EventKind::kCodeListed:
        ListCode();
        return;
      case EventKind::kFramesDeregistered:
        code.DeregisterFrames(event_.As<Address>(0));
        return;
      default:
        return;
    }
  }

  void ListCode() {
    Region region{event_.As<AddressRange>(0),
                  {std::string(event_.Text(1)), std::string(event_.Text(2))},
                  Tier::kJit};
    CodeOffset start{};
    for (ByteReader runs(
             {reinterpret_cast<const uint8_t*>(event_.Text(3).data()), event_.Text(3).size()});
         ;) {
      const auto [end, line] = runs.Read<LineRun>();
      if (runs.failed()) break;
      if (end > start) region.positions.push_back({std::exchange(start, end), {line}});
    }
    if (!region.positions.empty()) region.function.line = region.positions.front().position.line;
    process_.code().listed().Add({.region = std::move(region),
                                  .source = ListedCode::Source::kProfilingApi,
                                  .came_after = time_,
                                  .came_by = time_});
  }

  void ApplyToRecording() {
    ProcessRecording& recording = process_.recording();
    const auto block = event_.As<BlockEvent>(0);
    switch (event_.header.kind) {
      case EventKind::kAllocation:
        if (!IsPlausible(block)) return;
        process_.RecordOf(thread());
        recording.AddAllocation(event_.header.thread, time_, block, event_.Text(1), Walk(),
                                event_.packed_labels);
        return;
      case EventKind::kFree:
        if (IsPlausible(block)) recording.AddFree(time_, block);
        return;
      case EventKind::kMarker:
        AddMarker();
        return;
      case EventKind::kCounter:
        recording.SetCounter(time_, event_.Text(1), event_.As<CounterEvent>(0));
        return;
      case EventKind::kScriptSource:
        recording.SetScriptSource(event_.Text(0), event_.Text(1));
        return;
      default:
        return;
    }
  }

  WalkedStack Walk() {
    if (!plan_.has_perf_events && process_.mappings_read_at() < time_) process_.ReadMappings();
    process_.PrepareFor(time_);
    WalkedStack stack = process_.code().WalkAgentCopy(event_.stack, event_.caller);
    if (process_.has_chains() && !process_.agent_reads_chains) stack.MarkScriptFramesMissing();
    return stack;
  }

  void AddMarker() {
    Profile::Marker marker{std::string(event_.Text(1)), std::string(event_.Text(2)), time_};
    if (const nanoseconds start = event_.As<MarkerEvent>(0).start; start > 0ns)
      marker.end = std::exchange(marker.start, std::min(start, time_));
    const std::optional<WalkedStack> stack =
        event_.caller != Address() ? std::optional(Walk()) : std::nullopt;
    process_.recording().AddMarker(process_.RecordOf(thread()), std::move(marker),
                                   stack ? &*stack : nullptr, UnpackLabels(event_.packed_labels));
  }

  void AddSample() {
    const auto taken = event_.As<SampleEvent>(0);
    FollowedThread& sampled = thread();
    if (sampled.is_switched_off) return;
    sampled.time.Advance(time_);
    Profile::Counts lost = taken.lost;
    lost.interrupts = lost.lost_to_full_buffer + lost.lost_to_overload;
    process_.RecordOf(sampled).counts += lost;
    process_.AddStacklessTime(sampled, Stackless::kLost, Plausible(taken.lost_weight));

    nanoseconds weight = Plausible(taken.weight);
    if (taken.kind == SampleEvent::Kind::kKernelTick) {
      // The tick is an estimate, so it gets no more than the other samples have really left over.
      weight = std::min(weight, sampled.time.uncharged());
    }
    if (weight == 0ns) return;
    Profile::Sample sample = process_.recording().Describe(
        Walk(), taken.kind != SampleEvent::Kind::kUser, UnpackLabels(event_.packed_labels));
    sample.weight = weight.count();
    sample.cpu_time = std::clamp(taken.cpu_time, 0ns, weight);
    process_.AddSample(sampled, sample, time_);
    process_.AddUnseenTime(sampled, time_, /*is_final=*/false);
  }

  const AgentEvent& event_;
  const nanoseconds time_;
  const Plan& plan_;
  FollowedProcess& process_;
};

}  // namespace

void ApplyAgentEvent(const AgentEvent& event, nanoseconds time, const Plan& plan, bool is_recording,
                     FollowedProcess& process) {
  EventApplier(event, time, plan, process).Apply(is_recording);
}

}  // namespace vmp::internal
