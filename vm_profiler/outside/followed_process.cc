#include "vm_profiler/outside/followed_process.h"

#include "vm_profiler/profile/profile_merger.h"

namespace vmp::internal {

using namespace std::chrono_literals;

FollowedProcess::FollowedProcess(ProcessId id, std::string program_name, const Plan& plan,
                                 MappedFiles& files, Problems& problems, nanoseconds window_began)
    : program(std::move(program_name)),
      id_(id),
      plan_(plan),
      problems_(problems),
      code_(id, files, [this](const std::string& problem) { Complain(problem); }),
      recording_(code_, plan.keeps_code, window_began) {}

void FollowedProcess::Complain(const std::string& problem) {
  problems_.Add(problem, ProcessLabel(program, Raw(id_)));
}

void FollowedProcess::InheritFrom(const FollowedProcess& parent, nanoseconds forked_at,
                                  nanoseconds began_at) {
  code_.InheritFrom(parent.code_, forked_at);
  recording_.InheritFrom(parent.recording_);
  switched_runtime_ = parent.switched_runtime_;
  BeginProgram(began_at);
}

void FollowedProcess::BeginProgram(nanoseconds began_at) {
  code_.target().set_listing_scope({.own_id = id_, .user = geteuid(), .began_at = began_at});
}

FollowedThread& FollowedProcess::ThreadOf(ThreadId id) {
  const auto [entry, is_new] = threads_.try_emplace(id);
  FollowedThread& thread = entry->second;
  if (!is_new) return thread;
  thread.id = id;
  thread.name = program;
  if (!plan_.has_perf_events) {
    if (const std::optional<TaskStatus> status = StatusOf(id_, id)) thread.name = status->name;
  }
  return thread;
}

FollowedThread* FollowedProcess::FindThread(ThreadId id) {
  const auto found = threads_.find(id);
  return found != threads_.end() ? &found->second : nullptr;
}

void FollowedProcess::EndThread(ThreadId id, nanoseconds now, bool is_recording) {
  FollowedThread* thread = FindThread(id);
  if (thread == nullptr) return;
  if (is_recording) AddUnseenTime(*thread, now, /*is_final=*/true);
  RecordOf(*thread);  // It takes its last name.
  threads_.erase(id);
  const ThreadId first{Raw(id_)};
  code_.target().set_live_thread(
      threads_.empty() || threads_.contains(first) ? first : threads_.begin()->first);
}

// A process may change its user or its root directory at any time.
void FollowedProcess::ReadListingScope() {
  if (MonotonicTime() < scope_read_at_ + 250ms) return;
  scope_read_at_ = MonotonicTime();
  if (std::optional<ListingScope> scope = ListingScopeOf(id_)) {
    scope->began_at = code_.target().listing_scope().began_at;
    code_.target().set_listing_scope(std::move(*scope));
  }
}

void FollowedProcess::PrepareFor(nanoseconds time) {
  ReadListingScope();
  code_.PrepareFor(time);
}

void FollowedProcess::ReadMappings(bool if_cheap) {
  constexpr int kRestPerRead = 20;
  const nanoseconds now = MonotonicTime();
  if (if_cheap && now < mappings_are_cheap_from_) return;
  code_.target().ReadMappings();
  mappings_read_at_ = now;
  mappings_are_cheap_from_ =
      now + std::min<nanoseconds>(kRestPerRead * (MonotonicTime() - now), 100ms);
}

ProcessCode::IsThreadsStack FollowedProcess::StackTestFor(FollowedThread& thread) const {
  return [this, &thread](Address sp) {
    if (!thread.first_stack) thread.first_stack = FirstStackOf(id_, thread.id);
    return !thread.first_stack ||
           std::ranges::any_of(*thread.first_stack,
                               [sp](AddressRange stack) { return stack.Contains(sp); });
  };
}

void FollowedProcess::NoteListingSwitchedOn(std::string_view runtime) {
  const auto* found = std::ranges::find(kRuntimes, runtime, &Runtime::name);
  if (found != kRuntimes.end()) switched_runtime_ = found;
}

bool FollowedProcess::HidesFramesFromCopies(const FollowedThread& thread) const {
  return thread.has_records || has_chains() ||
         (!code_.library_announces() && code_.vms().is_any_in_use());
}

SamplingMeans FollowedProcess::MeansFor(const FollowedThread& thread) const {
  if (plan_.clock == Clock::kNone || thread.is_switched_off) return SamplingMeans::kNone;
  if (thread.signals || thread.signal_role == SignalRole::kEverything)
    return SamplingMeans::kSignal;
  const bool may_stop = plan_.stops_threads() && MonotonicTime() >= thread.stops.retry_at;
  if (!plan_.copies_stacks()) return may_stop ? SamplingMeans::kStop : SamplingMeans::kNone;
  return may_stop && (thread.is_deep || HidesFramesFromCopies(thread)) ? SamplingMeans::kStop
                                                                       : SamplingMeans::kPerfCopy;
}

void FollowedProcess::AddSample(FollowedThread& thread, const Profile::Sample& sample,
                                nanoseconds time) {
  thread.time.Charge(sample.weight * 1ns);
  time_recorded += sample.weight * 1ns;
  recording_.AddSample(RecordOf(thread), sample, time);
}

void FollowedProcess::AddStacklessTime(FollowedThread& thread, Stackless reason, nanoseconds time) {
  thread.time.Charge(time);
  Record(thread, reason, time);
}

void FollowedProcess::Record(const FollowedThread& thread, Stackless reason, nanoseconds time) {
  if (time <= 0ns || thread.is_switched_off) return;
  time_recorded += time;
  if (reason != Stackless::kLost) time_without_stack += time;
  recording_.AddStacklessTime(RecordOf(thread), reason, time, plan_.uses_cpu_clock() ? time : 0ns);
}

void FollowedProcess::AddUnseenTime(FollowedThread& thread, nanoseconds now, bool is_final) {
  // A tick in the kernel, or the next stop, may yet claim this much.
  constexpr nanoseconds kHeldForClaims = 30ms;
  const SamplingMeans means = MeansFor(thread);
  const bool is_copied = means == SamplingMeans::kPerfCopy;
  const bool has_claims = !is_copied || thread.signal_role == SignalRole::kKernelTime;
  const nanoseconds held =
      has_claims && !is_final ? std::max(kHeldForClaims, 8 * plan_.period()) : 0ns;

  Stackless reason =
      is_copied && !plan_.may_sample_kernel ? Stackless::kKernel : Stackless::kUnsampled;
  if (std::exchange(thread.has_lost_records, false)) reason = Stackless::kLost;
  thread.time.Advance(now);
  Record(thread, reason, thread.time.TakeAllBut(held + thread.time.TimeUnderWay(plan_.period())));
  if (is_final) Record(thread, Stackless::kUnsampled, thread.time.TakeAllBut(0ns));
}

Profile FollowedProcess::TakeWindow(nanoseconds now) {
  for (auto& [id, thread] : threads_) {
    RecordOf(thread);
    thread.stops.sleep.reset();
  }
  Profile profile = recording_.TakeWindow(now);
  profile.program = program;
  profile.process_id = Raw(id_);
  profile.clock = plan_.clock;
  if (plan_.uses_cpu_clock() && plan_.has_perf_events) {
    profile.clock = Clock::kTaskClock;
  } else if (plan_.uses_cpu_clock() && plan_.has_agents) {
    profile.clock = Clock::kCpuTimer;
  }
  profile.interval = plan_.period();
  profile.allocation_interval = plan_.allocation_interval;
  return profile;
}

}  // namespace vmp::internal
