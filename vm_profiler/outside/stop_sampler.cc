#include "vm_profiler/outside/stop_sampler.h"

#include "vm_profiler/outside/system/refusals.h"
#include "vm_profiler/outside/system/thread_stops.h"

namespace vmp::internal {

using namespace std::chrono_literals;

// Where perf events say which threads are busy, the others need no look.
bool StopSampler::IsDue(const FollowedProcess& process, const FollowedThread& thread,
                        nanoseconds now) const {
  return process.MeansFor(thread) == SamplingMeans::kStop && now >= process.may_stop_from &&
         (!plan_.copies_stacks() || now - thread.stops.last_seen_at < 1s + 10 * plan_.period());
}

// It returns ids, because collecting a stop may change the table.
std::vector<std::pair<ProcessId, ThreadId>> StopSampler::ListDue(nanoseconds now) const {
  std::vector<std::pair<ProcessId, ThreadId>> due;
  for (const auto& [id, process] : processes_.all()) {
    for (const auto& [thread_id, thread] : process->threads()) {
      if (IsDue(*process, thread, now)) due.emplace_back(id, thread_id);
    }
  }
  return due;
}

std::optional<nanoseconds> StopSampler::Tick(const std::function<void()>& collect_stops) {
  const nanoseconds began = MonotonicTime();
  if (!plan_.stops_threads() || !processes_.is_recording()) return std::nullopt;
  if (had_work_ && began < next_round_at_) return next_round_at_;

  const std::vector<std::pair<ProcessId, ThreadId>> due = ListDue(began);
  had_work_ = !due.empty();
  if (!had_work_) return std::nullopt;
  for (const auto& [process_id, thread_id] : due) {
    constexpr int kMostTries = 3;
    must_collect_first_ = true;
    for (int tries = 0; tries < kMostTries && std::exchange(must_collect_first_, false); ++tries) {
      FollowedProcess* process = processes_.Find(process_id);
      FollowedThread* thread = process != nullptr ? process->FindThread(thread_id) : nullptr;
      if (thread != nullptr && !requested_.contains(thread_id)) Visit(*process, *thread);
      if (awaits_stops() || must_collect_first_) collect_stops();
    }
  }

  // Uneven gaps keep the samples out of step with anything periodic in the program. If a round
  // takes long, the rate drops and the weights grow.
  const nanoseconds gap(std::uniform_int_distribution(plan_.period().count() / 2,
                                                      plan_.period().count() * 3 / 2)(random_));
  const nanoseconds now = MonotonicTime();
  const nanoseconds scheduled = std::max(next_round_at_, began - plan_.period() / 2) + gap;
  next_round_at_ = std::max(scheduled, now + std::min(now - began, plan_.period()));
  return next_round_at_;
}

void StopSampler::Visit(FollowedProcess& process, FollowedThread& thread) {
  if (plan_.uses_cpu_clock()) {
    const std::optional<TaskStatus> status = StatusOf(process.id(), thread.id);
    if (status && status->is_running && !status->has_exited) Request(process, thread);
    return;
  }
  const std::optional<SchedulerCounts> counts = SchedulerCountsOf(process.id(), thread.id);
  if (!counts) return;
  if (thread.stops.sleep && thread.stops.sleep->counts == *counts) {
    AddSample(process, thread, thread.stops.sleep->sample, *counts);
  } else if (!TrySampleAsleep(process, thread, *counts)) {
    Request(process, thread);
  }
}

// A stop restarts the call that a thread sleeps in, and with it some timeouts. So no sleep may be
// stopped more than once, or it might never end.
bool StopSampler::TrySampleAsleep(FollowedProcess& process, FollowedThread& thread,
                                  SchedulerCounts counts) {
  FollowedThread::Stops& stops = thread.stops;
  stops.sleep.reset();
  const std::optional<Registers> registers = RegistersOfSleeper(process.id(), thread.id);
  if (!registers) return false;
  if (!plan_.has_perf_events) process.ReadMappings(/*if_cheap=*/true);
  process.PrepareFor(MonotonicTime());

  // A VM's frames may rest on any register, or on the thread pointer, without the walk failing.
  WalkedStack stack;
  if (!process.code().vms().is_any_in_use() && !process.has_chains())
    stack = Walk(process, thread, *registers, {});
  bool met_new_code = stack.met_new_code;
  if (!stack.complete) {
    // After a stop, the thread has had to run once to go back to sleep. To restart a call, AArch64
    // has moved the program counter back by the time of the stop.
    constexpr size_t kCallInstructionSize = 4;
    const std::optional<StoppedRegisters>& last = stops.last_registers;
    if (!last || counts.times_run > stops.last_counts.times_run + 1 ||
        last->registers.sp() != registers->sp() ||
        registers->pc() - last->registers.pc() > kCallInstructionSize)
      return false;
    stack = Walk(process, thread, last->registers, last->thread_pointer);
    met_new_code |= stack.met_new_code;
  }
  // That may be a library whose report is still on its way, and this walk would stand for the whole
  // sleep.
  if (met_new_code) {
    process.ReadMappings();
    return false;
  }
  // If the thread has run meanwhile, the walk may be of two different stacks.
  if (SchedulerCountsOf(process.id(), thread.id) != counts) return false;
  stops.sleep = {counts, process.recording().Describe(stack, /*is_kernel_time=*/false)};
  AddSample(process, thread, stops.sleep->sample, counts);
  return true;
}

void StopSampler::Request(FollowedProcess& process, FollowedThread& thread) {
  // Whatever is slow is done before the thread has to wait for it.
  if (!plan_.has_perf_events) process.ReadMappings(/*if_cheap=*/true);
  process.PrepareFor(MonotonicTime());
  const int failure = RequestStop(thread.id);
  if (failure == 0) requested_[thread.id] = process.id();
  must_collect_first_ = failure == EAGAIN;
  if (failure == 0 || must_collect_first_) return;
  const std::optional<TaskStatus> status = StatusOf(process.id(), thread.id);
  if (!status || status->has_exited) return;
  thread.stops.retry_at = MonotonicTime() + 1s;
  process.Complain("a thread could not be stopped for its stack: " +
                   ExplainPtraceRefusal(failure, process.id()));
}

WalkedStack StopSampler::Walk(FollowedProcess& process, FollowedThread& thread,
                              const Registers& registers, Address thread_pointer) {
  WalkedStack stack =
      process.code().WalkInPlace(registers, thread_pointer, process.StackTestFor(thread));
  const nanoseconds now = MonotonicTime();
  if (!stack.met_new_code && (stack.complete || !stack.has_unknown_code())) return stack;
  // The code may have been loaded, or announced, only a moment ago.
  if (!plan_.has_perf_events && now > process.mappings_read_at() + plan_.period() / 2)
    process.ReadMappings();
  process.PrepareFor(now);
  WalkedStack again =
      process.code().WalkInPlace(registers, thread_pointer, process.StackTestFor(thread));
  again.met_new_code |= stack.met_new_code;
  return again;
}

void StopSampler::OnStopped(ThreadId id) {
  const auto request = requested_.extract(id);
  // A thread that calls exec takes over its process's id, and so may stop under another.
  if (request.empty()) {
    std::erase_if(requested_, [id](const auto& entry) { return Raw(entry.second) == Raw(id); });
    return;
  }
  FollowedProcess* process = processes_.Find(request.mapped());
  FollowedThread* thread = process != nullptr ? process->FindThread(id) : nullptr;
  if (thread == nullptr || !processes_.is_recording()) return;
  FollowedThread::Stops& stops = thread->stops;
  stops.last_registers = ReadStoppedRegisters(id);
  stops.last_counts = SchedulerCountsOf(process->id(), id).value_or(stops.last_counts);
  if (!stops.last_registers) {
    stops.retry_at = MonotonicTime() + 1s;
    if (StatusOf(process->id(), id).value_or(TaskStatus{.has_exited = true}).has_exited) return;
    process->Complain("the stacks of a 32-bit program cannot be walked");
    return;
  }

  const auto& [registers, thread_pointer, is_leaving_system_call] = *stops.last_registers;
  process->PrepareFor(MonotonicTime());
  const WalkedStack stack = Walk(*process, *thread, registers, thread_pointer);
  AddSample(*process, *thread,
            process->recording().Describe(stack, is_leaving_system_call && plan_.uses_cpu_clock()),
            stops.last_counts);

  // Going back to copies costs a marked sample each time that it proves wrong, so it is seldom
  // tried.
  constexpr uint32_t kShallowSamplesToCopyAgain = 2000;
  stops.shallow_streak = stack.stack_bytes < kLargestPerfCopy / 2 ? stops.shallow_streak + 1 : 0;
  if (stops.shallow_streak >= kShallowSamplesToCopyAgain) {
    thread->is_deep = false;
    stops.shallow_streak = 0;
  }
}

// The sample stands for the thread's time since the last one, up to a limit.
void StopSampler::AddSample(FollowedProcess& process, FollowedThread& thread,
                            Profile::Sample sample, SchedulerCounts counts) {
  const nanoseconds now = MonotonicTime();
  if (!plan_.tracks_switches())
    thread.time.ReadClock(plan_.uses_cpu_clock() ? counts.cpu_time : now);
  process.AddUnseenTime(thread, now, /*is_final=*/false);
  const nanoseconds weight = thread.time.uncharged();
  const nanoseconds ran =
      counts.cpu_time - std::exchange(thread.stops.last_cpu_time, counts.cpu_time);
  if (weight == 0ns) return;
  sample.weight = weight.count();
  sample.cpu_time = plan_.uses_cpu_clock() ? weight : std::clamp(ran, 0ns, weight);
  process.AddSample(thread, sample, now);
}

}  // namespace vmp::internal
