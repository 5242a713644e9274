#include "vm_profiler/outside/copy_sampler.h"

#include <bit>

namespace vmp::internal {
namespace {

using namespace std::chrono_literals;
using Begins = PerfEvents::Begins;

// A ring should hold the samples of this long, since our thread may have to wait for a CPU.
constexpr nanoseconds kTimeInRing = 30ms;
constexpr uint64_t kSamplesToJudgeBy = 100;
constexpr size_t kSmallestCopy = size_t{8} << 10;
constexpr size_t kMostDescriptorsToShrink = 1024;

}  // namespace

CopySampler::CopySampler(const Plan& plan, const PerfEvents& perf, ProcessTable& processes)
    : plan_(plan),
      perf_(perf),
      processes_(processes),
      is_short_of_room_(plan.period() * (perf.ring_bytes() / kLargestPerfCopy) < kTimeInRing) {}

size_t CopySampler::SizeFor(const FollowedThread& thread) const {
  if (!is_short_of_room_ || thread.copies.count < kSamplesToJudgeBy) return kLargestPerfCopy;
  return std::clamp(std::bit_ceil(2 * thread.copies.bytes_needed), kSmallestCopy, kLargestPerfCopy);
}

bool CopySampler::Cover(FollowedThread& thread, Begins begins) {
  return Open(thread, processes_.is_recording() ? begins : Begins::kWhenEnabled);
}

bool CopySampler::Open(FollowedThread& thread, Begins begins) {
  const size_t size = SizeFor(thread);
  std::optional<PerfEvent> event = perf_.Sample(thread.id, begins, plan_.period(), size);
  if (!event) return false;
  last_id_ = SamplerId{Raw(last_id_) + 1};
  for (const PerfEventId id : event->ids()) sampler_of_event_[id] = last_id_;
  samplers_.emplace(last_id_, Sampler{std::move(*event), size});
  thread.copies.sampler = last_id_;
  thread.copies.covered_since = MonotonicTime();
  thread.copies.size = size;
  return true;
}

void CopySampler::OnThreadStarted(const FollowedThread& parent, FollowedThread& thread,
                                  nanoseconds time) {
  if (time < parent.copies.covered_since) {
    // It was born before its parent's event was opened, and so did not inherit that.
    Cover(thread, Begins::kNow);
    return;
  }
  thread.copies = {parent.copies.sampler, parent.copies.covered_since, parent.copies.size};
  needs_larger_ |= thread.copies.size < kLargestPerfCopy;
}

// While events are being opened, a new thread may inherit one and be given another as well.
bool CopySampler::Counts(FollowedThread& thread, PerfEventId event) {
  const auto found = sampler_of_event_.find(event);
  if (found == sampler_of_event_.end()) return true;  // It is the last of one that was replaced.
  if (!samplers_.contains(thread.copies.sampler)) {
    thread.copies.sampler = found->second;
    thread.copies.size = samplers_.at(found->second).copy_size;
  }
  return thread.copies.sampler == found->second;
}

void CopySampler::OnSample(FollowedProcess& process, FollowedThread& thread, const Report& report,
                           const StackSampled& sample) {
  if (!Counts(thread, sample.event)) return;
  if (!thread.time.is_on_cpu()) thread.time.SwitchIn(report.time - plan_.period(), report.cpu);
  thread.stops.last_seen_at = report.time;
  process.PrepareFor(report.time);
  if (process.MeansFor(thread) == SamplingMeans::kPerfCopy) {
    switch (sample.has) {
      case StackSampled::Has::kStack:
        AddWalk(process, thread, report.time, sample);
        break;
      case StackSampled::Has::kNoUserState:
        process.AddStacklessTime(thread, Stackless::kKernel, plan_.period());
        break;
      case StackSampled::Has::kForeignCpu:
        process.Complain("the stacks of a 32-bit program cannot be walked");
        process.AddStacklessTime(thread, Stackless::kUnsampled, plan_.period());
        break;
      case StackSampled::Has::kLostStack:
        process.RecordOf(thread).counts += {.interrupts = 1, .lost_to_full_buffer = 1};
        process.AddStacklessTime(thread, Stackless::kLost, plan_.period());
        break;
    }
  }
  process.AddUnseenTime(thread, report.time, /*is_final=*/false);
}

void CopySampler::AddWalk(FollowedProcess& process, FollowedThread& thread, nanoseconds time,
                          const StackSampled& sample) {
  WalkedStack stack =
      process.code().WalkPerfCopy(sample.registers, sample.stack, process.StackTestFor(thread));
  // A guess at a frame pointer may lead out of the copy too, but a larger one would not help.
  const bool has_run_out =
      stack.end == WalkEnd::kCopyEnded && stack.frames.back().provenance != Provenance::kNone;
  if (stack.end == WalkEnd::kCopyEnded && !has_run_out && !sample.stack.empty())
    stack.end = WalkEnd::kUnknownCode;
  if (process.HidesFramesFromCopies(thread)) stack.MarkScriptFramesMissing();
  Profile::Sample described = process.recording().Describe(stack, sample.is_in_kernel);
  described.cpu_time = plan_.period();
  described.weight = plan_.period().count();
  process.AddSample(thread, described, time);

  FollowedThread::Copies& copies = thread.copies;
  ++copies.count;
  copies.bytes_needed =
      std::max(copies.bytes_needed, has_run_out ? copies.size : stack.stack_bytes);
  const bool could_be_larger =
      !is_refused_ && sample.fills_copy && sample.stack.size() <= kLargestPerfCopy / 2;
  if (has_run_out && !could_be_larger) thread.is_deep = true;
  needs_larger_ |= SizeFor(thread) > copies.size;
  wants_smaller_ |= SizeFor(thread) < copies.size;
}

// An event cannot be taken from just one of the threads that have inherited it. So every thread
// gets a new one, and all the old ones are closed.
void CopySampler::Resize() {
  const nanoseconds now = MonotonicTime();
  if (is_refused_ || (!needs_larger_ && (!wants_smaller_ || now < may_shrink_from_))) return;
  size_t thread_count = 0;
  for (const auto& [id, process] : processes_.all()) thread_count += process->threads().size();
  const bool may_resize =
      needs_larger_ || thread_count * perf_.cpu_count() <= kMostDescriptorsToShrink;
  // Each resize costs descriptors and time, so a program that keeps changing is resized less often.
  may_shrink_from_ = now + 100ms * Raw(last_id_) / std::max<size_t>(thread_count, 1);
  needs_larger_ = wants_smaller_ = false;
  if (!may_resize) return;

  const SamplerId last_old = last_id_;
  bool covers_all = true;
  for (const auto& [id, process] : processes_.all()) {
    for (auto& [thread_id, thread] : process->threads())
      covers_all &= Cover(thread, Begins::kNow) || errno == ESRCH;
  }
  // Some thread still depends on an old event, and trying again would only pile up more.
  is_refused_ = !covers_all;
  if (is_refused_) return;
  for (auto old = samplers_.begin(); old != samplers_.end() && old->first <= last_old;
       old = samplers_.erase(old)) {
    lost_by_closed_samplers_ += old->second.event.CountLost();
    for (const PerfEventId event : old->second.event.ids()) sampler_of_event_.erase(event);
  }
}

void CopySampler::SetEnabled(bool enabled) const {
  for (const auto& [id, sampler] : samplers_) sampler.event.SetEnabled(enabled);
}

uint64_t CopySampler::CountLost() const {
  uint64_t lost = lost_by_closed_samplers_;
  for (const auto& [id, sampler] : samplers_) lost += sampler.event.CountLost();
  return lost;
}

}  // namespace vmp::internal
