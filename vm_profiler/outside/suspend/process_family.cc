#include "vm_profiler/outside/suspend/process_family.h"

#include <tlhelp32.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace vmp::internal {
namespace {

uint64_t CreationTimeOf(HANDLE process) {
  FILETIME created{};
  FILETIME unused;
  GetProcessTimes(process, &created, &unused, &unused, &unused);
  return std::bit_cast<uint64_t>(created);
}

}  // namespace

ProcessFamily::ProcessFamily(std::unique_ptr<OtherProcess> first, Options options)
    : options_(std::move(options)) {
  Follow(std::move(first));
}

void ProcessFamily::Follow(std::unique_ptr<OtherProcess> process) {
  created_at_[process->id()] = CreationTimeOf(process->handle());
  live_.emplace_back(std::move(process), options_.settings, window_began_);
}

bool ProcessFamily::IsFollowing(ProcessId id) const {
  return std::ranges::any_of(live_,
                             [id](const RecordedProcess& it) { return it.process().id() == id; });
}

void ProcessFamily::Start() {
  if (rounds_) return;
  // The first window begins now, and not when the processes were found.
  window_began_ = MonotonicTime();
  for (RecordedProcess& process : live_) process.TakeWindow(window_began_);
  rounds_.emplace(options_.settings.period);
  Survey();
}

// A process keeps its parent's id even once that has gone to another. So a child counts only if it
// is no older than the parent that was followed.
void ProcessFamily::FindChildren() {
  std::map<ProcessId, std::string> earlier_refusals = std::exchange(refusals_, {});
  const Handle all = Adopt(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0));
  PROCESSENTRY32W entry{.dwSize = sizeof entry};
  for (bool has_one = all && Process32FirstW(all.get(), &entry) != 0; has_one;
       has_one = Process32NextW(all.get(), &entry) != 0) {
    const ProcessId id{entry.th32ProcessID};
    const auto parent = created_at_.find(ProcessId{entry.th32ParentProcessID});
    if (parent == created_at_.end() || id == ThisProcessId() || IsFollowing(id)) continue;
    Result<std::unique_ptr<OtherProcess>> child = OtherProcess::Open(id);
    if (child.ok() && CreationTimeOf(child.value()->handle()) >= parent->second) {
      Follow(std::move(child).value());
      earlier_refusals.erase(id);
    } else if (!child.ok() && child.error().code != ErrorCode::kNotFound) {
      refusals_[id] = child.error().message;
      earlier_refusals.erase(id);
    }
  }
  // The rest have ended without ever being followed.
  for (const auto& [id, reason] : earlier_refusals) options_.complain(reason);
}

// The system lists every thread of every process, which takes a while on a busy machine.
void ProcessFamily::Survey() {
  constexpr nanoseconds kShortestRest = std::chrono::milliseconds(20);
  constexpr int kRestPerSurvey = 10;
  const nanoseconds began = MonotonicTime();
  FindChildren();
  live_.remove_if([&](RecordedProcess& process) {
    if (!HasEnded(process.process().handle())) {
      if (rounds_) process.Survey(/*is_new=*/has_surveyed_);
      return false;
    }
    process.End();
    Deliver(process, began);
    return true;
  });
  has_surveyed_ = rounds_.has_value();
  const nanoseconds now = MonotonicTime();
  next_survey_at_ =
      now + std::clamp(kRestPerSurvey * (now - began), kShortestRest, 10 * kShortestRest);
}

nanoseconds ProcessFamily::Poll() {
  if (MonotonicTime() >= next_survey_at_) Survey();
  if (!rounds_) return next_survey_at_;
  if (const nanoseconds began = MonotonicTime(); began >= rounds_->next_at()) {
    for (RecordedProcess& process : live_) process.SampleEachThread(system_calls_);
    rounds_->EndRound(began);
  }
  return std::min(next_survey_at_, rounds_->next_at());
}

void ProcessFamily::Deliver(RecordedProcess& process, nanoseconds now) {
  Profile profile = process.TakeWindow(now);
  profile.start_time = std::chrono::system_clock::now() - (MonotonicTime() - window_began_);
  options_.deliver(std::move(profile));
}

void ProcessFamily::EndWindow() {
  const nanoseconds now = MonotonicTime();
  for (RecordedProcess& process : live_) Deliver(process, now);
  window_began_ = now;
}

void ProcessFamily::Finish() {
  for (RecordedProcess& process : live_) process.End();
  EndWindow();
  live_.clear();
  for (const auto& [id, reason] : refusals_) options_.complain(reason);
  refusals_.clear();
}

}  // namespace vmp::internal
