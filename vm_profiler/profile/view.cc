#include "vm_profiler/view.h"

#include <algorithm>

#include "vm_profiler/base/own_work.h"
#include "vm_profiler/profile/function_names.h"
#include "vm_profiler/profile/profile_merger.h"
#include "vm_profiler/profile/stack_views.h"

namespace vmp {
namespace {

using namespace internal;
using std::chrono::nanoseconds;

// Keeps the samples, markers and allocations for which `keep` holds. It may change them.
void FilterEvents(Profile& profile, const auto& keep) {
  const auto filter = [&keep](auto& events) {
    std::remove_reference_t<decltype(events)> kept;
    for (auto& event : events) {
      if (keep(event)) kept.push_back(std::move(event));
    }
    events = std::move(kept);
  };
  for (Profile::Thread& thread : profile.threads) {
    filter(thread.samples);
    filter(thread.markers);
    filter(thread.allocations);
  }
}

// `identify` gives the name and the id of a thread, or of its process.
Status KeepThreads(Profile& profile, const char* what, const std::string& wanted,
                   const auto& identify) {
  if (wanted.empty()) return {};
  std::set<std::string> others;
  std::erase_if(profile.threads, [&](const Profile::Thread& thread) {
    const auto [name, id] = identify(thread);
    others.insert(name + " (" + std::to_string(id) + ')');
    return name != wanted && std::to_string(id) != wanted;
  });
  if (!profile.threads.empty()) return {};
  return NotFoundAmong(std::string("no ") + what + " has the name or id '" + wanted + "'", others);
}

Status KeepLabels(Profile& profile, const Profile::LabelSet& wanted) {
  if (wanted.empty()) return {};
  std::vector<bool> has_all;
  std::set<std::string> known;
  for (const Profile::LabelSet& labels : profile.label_sets) {
    has_all.push_back(std::ranges::includes(labels, wanted));
    for (const auto& [key, value] : labels)
      known.insert(std::string(key).append("=").append(value));
  }
  if (std::ranges::count(has_all, true) == 0)
    return NotFoundAmong("no sample has the labels that were asked for", known);
  FilterEvents(profile,
               [&has_all](const auto& event) -> bool { return has_all[Raw(event.labels)]; });
  return {};
}

// The other events from before the stretch are left out as the profile is copied.
Status EndStretch(Profile& profile, const View& view) {
  if (view.from.count() == 0 && !view.to) return {};
  if (view.from.count() < 0 || (view.to && *view.to <= view.from))
    return InvalidArgument("a stretch of time must begin at zero or later, and end after that");
  if (profile.is_aggregated)
    return InvalidArgument("the profile has only totals, so it cannot be cut to a stretch of time");
  if (view.from >= profile.duration) {
    return Error{ErrorCode::kNotFound, "the profile ends at " +
                                           std::to_string(profile.duration.count() / 1'000'000) +
                                           " ms, before the stretch of time begins"};
  }
  for (Profile::Thread& thread : profile.threads)
    std::erase_if(thread.samples, [&view](const auto& sample) { return sample.time < view.from; });
  if (!view.to) return {};

  const nanoseconds end = *view.to;
  const auto is_too_late = [end](const auto& event) { return event.time >= end; };
  profile.duration = std::min(profile.duration, end);
  for (Profile::Thread& thread : profile.threads) {
    std::erase_if(thread.samples, is_too_late);
    std::erase_if(thread.allocations, is_too_late);
    std::erase_if(thread.markers, [end](const auto& marker) { return marker.start >= end; });
    for (Profile::Allocation& block : thread.allocations) {
      if (block.freed_at >= end) block.freed_at.reset();
    }
  }
  std::erase_if(profile.earlier_frees, is_too_late);
  for (auto& [name, counter] : profile.counters) std::erase_if(counter.points, is_too_late);
  std::erase_if(profile.counters, [](const auto& entry) { return entry.second.points.empty(); });
  return {};
}

// A marker that has no stack stays.
void MapStacks(Profile& profile, const StackMap& map) {
  FilterEvents(profile, [&map](auto& event) {
    if (event.stack == StackIndex::kNone) return true;
    event.stack = map[Raw(event.stack)];
    return event.stack != StackIndex::kNone;
  });
}

// The focus comes first, so that it can be on a native function that calls scripts.
Status ChangeStacks(Profile& profile, const View& view) {
  if (!view.function.empty()) {
    const Result<std::vector<bool>> focus = FindFunctions(profile, view.function);
    if (!focus.ok()) return focus.error();
    MapStacks(profile, KeepCallsOf(focus.value(), profile));
  }
  if (!view.script_only) return {};
  if (!HasScriptFrames(profile))
    return Error{ErrorCode::kNotFound, "the profile has no script frames"};
  MapStacks(profile, KeepScriptFrames(profile));
  return {};
}

Status Narrow(Profile& profile, const View& view) {
  const auto process_of = [&profile](const Profile::Thread& thread) {
    return thread.process_id != 0 ? std::pair(thread.program, thread.process_id)
                                  : std::pair(profile.program, profile.process_id);
  };
  const auto itself = [](const Profile::Thread& thread) {
    return std::pair(thread.name, Raw(thread.id));
  };
  Status status = KeepThreads(profile, "process", view.process, process_of);
  if (status.ok()) status = KeepThreads(profile, "thread", view.thread, itself);
  if (status.ok()) status = KeepLabels(profile, view.labels);
  if (status.ok()) status = EndStretch(profile, view);
  if (status.ok()) status = ChangeStacks(profile, view);
  return status;
}

}  // namespace

Result<Profile> ApplyView(const Profile& profile, const View& view) {
  const hook_support::ScopedOwnWork own_work;
  Profile narrowed = profile;
  if (const Status status = Narrow(narrowed, view); !status.ok()) return status.error();
  narrowed.merges_tiers |= view.merge_tiers;
  std::erase_if(narrowed.threads, [](const Profile::Thread& thread) {
    return thread.samples.empty() && thread.markers.empty() && thread.allocations.empty() &&
           thread.failure.empty();
  });
  if (narrowed.threads.empty() &&
      view != View{.script_only = view.script_only, .merge_tiers = view.merge_tiers})
    return Error{ErrorCode::kNotFound, "no sample is in all that the view asks for"};
  for (Profile::Thread& thread : narrowed.threads) {
    const auto stackless = std::ranges::count(thread.samples, Profile::Sample::Quality::kNoStack,
                                              &Profile::Sample::quality);
    Profile::Counts& counts = thread.counts;
    counts.interrupts = thread.samples.size() - static_cast<size_t>(stackless) +
                        counts.lost_to_full_buffer + counts.lost_to_overload;
  }
  ProfileMerger merger;
  merger.Add(narrowed, {.since = profile.start_time + view.from});
  return std::move(merger).Finish();
}

}  // namespace vmp
