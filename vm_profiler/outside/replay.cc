#include "vm_profiler/outside/replay.h"

#include <algorithm>

#include "vm_profiler/images/image.h"
#include "vm_profiler/outside/agent_events.h"

namespace vmp::internal {

using Begins = PerfEvents::Begins;

Replay::Replay(const Plan& plan, const PerfEvents* perf, ProcessTable& processes,
               Problems& problems)
    : plan_(plan), perf_(perf), processes_(processes), problems_(problems) {
  if (plan.copies_stacks()) copies_.emplace(plan, *perf, processes);
}

int Replay::Watch(FollowedThread& thread, Begins begins) {
  if (perf_ == nullptr) return 0;
  std::optional<PerfEvent> tracker = perf_->Track(thread.id, begins, plan_.tracks_switches());
  if (!tracker) return errno;
  trackers_.push_back(std::move(*tracker));
  return !copies_ || copies_->Cover(thread, begins) ? 0 : errno;
}

int Replay::ListThreads(FollowedProcess& process) {
  const nanoseconds now = MonotonicTime();
  std::set<ThreadId> live;
  int failure = 0;
  for (const ThreadId id : process.code().target().ListThreads()) {
    const std::optional<TaskStatus> status = StatusOf(process.id(), id);
    if (!status || status->has_exited) continue;
    live.insert(id);
    const bool is_new = process.FindThread(id) == nullptr;
    FollowedThread& thread = process.ThreadOf(id);
    if (!thread.is_named_by_vm) thread.name = status->name;
    if (!is_new) continue;
    if (const int refusal = Watch(thread, Begins::kNow); refusal != 0 && refusal != ESRCH)
      failure = refusal;
    if (status->is_running && plan_.tracks_switches()) thread.time.SwitchIn(MonotonicTime(), 0);
  }
  // The first thread stands for the process until that has others.
  process.ThreadOf(ThreadId{Raw(process.id())});
  for (auto next = process.threads().begin(); next != process.threads().end();) {
    if (const ThreadId id = next++->first; !live.contains(id))
      process.EndThread(id, now, processes_.is_recording());
  }
  return failure;
}

void Replay::Apply(std::vector<Report> reports, nanoseconds up_to) {
  has_read_loss_counts_ = false;
  losses_before_batch_ = counted_losses_;
  for (Report& report : reports) {
    if (FollowedProcess* process = plan_.keeps_code ? processes_.Find(report.process) : nullptr)
      process->recording().CheckKeptCode(report.time);
    std::visit([&](const auto& what) { On(report, what); }, report.what);
    report.what = {};  // A long batch need not hold on to its stacks.
  }
  if (copies_) copies_->Resize();
  if (!plan_.keeps_code) return;
  for (const auto& [id, process] : processes_.all()) process->recording().CheckKeptCode(up_to);
}

void Replay::On(const Report& report, const ThreadSwitched& switched) {
  FollowedProcess* process = processes_.Find(report.process);
  FollowedThread* thread = process != nullptr ? process->FindThread(report.thread) : nullptr;
  if (thread == nullptr) return;
  if (switched.is_now_on_cpu) {
    thread->time.SwitchIn(report.time, report.cpu);
  } else {
    thread->time.SwitchOut(report.time);
  }
}

void Replay::On(const Report& report, const std::unique_ptr<StackSampled>& sample) {
  FollowedProcess* process = processes_.Find(report.process);
  FollowedThread* thread = process != nullptr ? process->FindThread(report.thread) : nullptr;
  if (thread == nullptr || !copies_ || !processes_.is_recording()) return;
  copies_->OnSample(*process, *thread, report, *sample);
  SignalIfNeeded(*process, *thread);
}

void Replay::On(const Report& report, const std::unique_ptr<CodeMapping>& mapping) {
  FollowedProcess* process = processes_.Find(report.process);
  if (process == nullptr) return;
  // The kernel cuts a program's name short, but its file has all of it.
  constexpr size_t kLongestName = 15;
  if (process->program.size() == kLongestName &&
      FileName(mapping->path).starts_with(process->program))
    process->program = FileName(mapping->path);
  process->code().target().AddMapping(*mapping);
}

void Replay::On(const Report& report, const ThreadStarted& started) {
  FollowedProcess* parent_process = processes_.Find(started.parent_process);
  const FollowedThread* parent =
      parent_process != nullptr ? parent_process->FindThread(started.parent_thread) : nullptr;
  FollowedProcess* process = processes_.Find(report.process);
  // A thread that was born while we attached may have been listed already, or be reported twice.
  if (parent == nullptr || (process != nullptr && process->FindThread(report.thread) != nullptr))
    return;
  if (process == nullptr)
    process = &processes_.AddForked(report.process, *parent_process, report.time);
  FollowedThread& thread = process->ThreadOf(report.thread);
  if (!parent->is_named_by_vm) thread.name = parent->name;
  if (copies_) copies_->OnThreadStarted(*parent, thread, report.time);
}

void Replay::On(const Report& report, const ThreadRenamed& renamed) {
  FollowedProcess* process = processes_.Find(report.process);
  if (renamed.is_exec) {
    // The thread keeps its events, and the part of a period that those have counted.
    FollowedThread before;
    if (FollowedThread* old = process != nullptr ? process->FindThread(report.thread) : nullptr) {
      before.copies = {old->copies.sampler, old->copies.covered_since, old->copies.size};
      before.time = std::exchange(old->time, {});
    }
    FollowedThread& thread =
        processes_.AddProgram(report.process, renamed.name, report.time).ThreadOf(report.thread);
    thread.copies = before.copies;
    thread.time = before.time;
    if (plan_.tracks_switches() && !thread.time.is_on_cpu())
      thread.time.SwitchIn(report.time, report.cpu);
  } else if (FollowedThread* thread =
                 process != nullptr ? process->FindThread(report.thread) : nullptr) {
    if (!thread->is_named_by_vm) thread->name = renamed.name;
  }
}

void Replay::On(const Report& report, const ThreadEnded& /*ended*/) {
  FollowedProcess* process = processes_.Find(report.process);
  if (process == nullptr || process->FindThread(report.thread) == nullptr) return;
  process->EndThread(report.thread, report.time, processes_.is_recording());
  if (process->threads().empty()) processes_.End(report.process, report.time);
}

void Replay::On(const Report& /*report*/, const RecordsLost& lost) {
  reported_losses_ += lost.count;
  CountLossesUpTo(reported_losses_);
  AllowForLosses();
}

void Replay::On(const Report& /*report*/, const RingFilled& /*filled*/) {
  // The counts are of now, so one reading serves all of this batch. It takes a call for each event.
  if (!std::exchange(has_read_loss_counts_, true)) {
    uint64_t lost = copies_ ? copies_->CountLost() : 0;
    for (const PerfEvent& tracker : trackers_) lost += tracker.CountLost();
    CountLossesUpTo(lost);
  }
  if (counted_losses_ > losses_before_batch_) AllowForLosses();
}

// The lost records may have been of samples, of threads or of mappings.
void Replay::AllowForLosses() {
  for (const auto& [id, process] : processes_.all()) {
    process->needs_listing = true;
    for (auto& [thread_id, thread] : process->threads()) thread.has_lost_records = true;
  }
  if (copies_) copies_->OnRecordsLost();
}

// Nothing says whose the records were. They are counted for the busiest process's first thread.
void Replay::CountLossesUpTo(uint64_t total) {
  if (total <= counted_losses_) return;
  const uint64_t count = total - std::exchange(counted_losses_, total);
  problems_.Add(
      "the kernel lost records, which the summary counts, because vmp fell behind. Lower --hz, or "
      "raise ulimit -l for larger rings");
  FollowedProcess* busiest = nullptr;
  for (const auto& [id, process] : processes_.all()) {
    if (busiest == nullptr || process->time_recorded > busiest->time_recorded)
      busiest = process.get();
  }
  if (busiest == nullptr) return;
  const ThreadId first{Raw(busiest->id())};
  const FollowedThread* thread = busiest->FindThread(first);
  busiest->recording()
      .ThreadOf(first, thread != nullptr ? thread->name : busiest->program)
      .counts += {.interrupts = count, .lost_to_full_buffer = count};
}

void Replay::On(const Report& report, const AgentSpoke& spoke) {
  const std::optional<AgentEvent> event = AgentEvent::Parse(spoke.event);
  if (!event) {
    problems_.Add("the program overwrote some of the memory that it shares with vmp");
    return;
  }
  FollowedProcess* process = processes_.Find(report.process);
  const EventKind kind = event->header.kind;
  if (kind == EventKind::kProgramStarted) {
    const std::string program(event->Text(0));
    if (perf_ == nullptr) process = &processes_.AddProgram(report.process, program, report.time);
    if (process != nullptr) process->program = program;
  } else if (kind == EventKind::kForked && perf_ == nullptr) {
    const FollowedProcess* parent = processes_.Find(event->As<ProcessId>(0));
    process = parent != nullptr && parent != process
                  ? &processes_.AddForked(report.process, *parent, report.time)
                  : &processes_.AddProgram(report.process, "(unknown)", report.time);
  }
  if (process == nullptr) return;
  // A thread that the kernel has not reported may be made up, or its report lost.
  if (perf_ != nullptr && process->FindThread(report.thread) == nullptr)
    process->needs_listing = true;
  ApplyAgentEvent(*event, report.time, plan_, processes_.is_recording(), *process);
  if (FollowedThread* thread = process->FindThread(report.thread))
    SignalIfNeeded(*process, *thread);
}

// An agent's own timer cannot fire more often than the kernel ticks. An event of ours can, and puts
// no descriptor in the program.
void Replay::SignalIfNeeded(const FollowedProcess& process, FollowedThread& thread) const {
  const bool is_needed =
      thread.signal_role == SignalRole::kEverything ||
      (thread.signal_role && (process.has_chains() ? process.agent_reads_chains : thread.is_deep));
  if (!is_needed || thread.signals || !plan_.tracks_switches() || thread.was_refused_signals)
    return;
  if (StatusOf(process.id(), thread.id)) {
    thread.signals =
        perf_->Signal(thread.id, processes_.is_recording() ? Begins::kNow : Begins::kWhenEnabled,
                      plan_.period(), cli::kSampleSignal);
  }
  thread.was_refused_signals = !thread.signals;
}

void Replay::SetEnabled(bool enabled) {
  if (copies_) copies_->SetEnabled(enabled);
  for (const auto& [id, process] : processes_.all()) {
    for (const auto& [thread_id, thread] : process->threads()) {
      if (thread.signals) thread.signals->SetEnabled(enabled);
    }
  }
}

}  // namespace vmp::internal
