#include "vm_profiler/report/combine.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>

#include "vm_profiler/export/text.h"
#include "vm_profiler/export/weights.h"
#include "vm_profiler/profile/profile_merger.h"

namespace vmp::internal {
namespace {

using std::chrono::nanoseconds;
using Metric = Profile::Metric;

std::string WhatItMeasures(const Profile& profile) {
  if (!profile.counted_unit.empty()) return profile.counted_unit;
  if (profile.clock == Clock::kNone) return "allocations alone";
  return profile.clock == Clock::kWall ? "wall time" : "CPU time";
}

int64_t TotalOf(const Profile& profile, Metric metric) {
  const std::vector<int64_t> weights = WeightsByStack(profile, metric);
  return std::reduce(weights.begin(), weights.end());
}

// A folded file counts samples, and does not say how long one is. So beside a file that does, its
// samples are taken to be that one's.
Status AgreeOnUnits(std::span<Profile> profiles) {
  // The first that has time, or else the one whose counts are the finest.
  const Profile& model = *std::ranges::min_element(profiles, {}, [](const Profile& profile) {
    return profile.counted_unit.empty() ? nanoseconds(0) : profile.interval;
  });
  double total = 0;
  for (Profile& profile : profiles) {
    const bool borrows_time = profile.counted_unit == "samples" && model.counted_unit.empty() &&
                              model.clock != Clock::kNone;
    if (!borrows_time && WhatItMeasures(profile) != WhatItMeasures(model)) {
      return InvalidArgument("one file measures " + WhatItMeasures(model) + ", and another " +
                             WhatItMeasures(profile));
    }
    const bool is_rescaled = !profile.counted_unit.empty();
    const double scale =
        is_rescaled ? std::chrono::duration<double>(model.interval) / profile.interval : 1;
    total += scale * static_cast<double>(TotalOf(profile, Metric::kTime)) +
             static_cast<double>(TotalOf(profile, Metric::kAllocatedBytes) +
                                 TotalOf(profile, Metric::kLiveBytes));
    if (total > 0x1p61) return InvalidArgument("the files' weights are too large to add up");
    if (!is_rescaled) continue;
    for (Profile::Thread& thread : profile.threads) {
      for (Profile::Sample& sample : thread.samples)
        sample.weight = sample.weight / profile.interval.count() * model.interval.count();
    }
    if (borrows_time) {
      profile.warnings.insert("a folded file's counts were taken for samples of " +
                              std::to_string(model.interval.count() / 1000) +
                              " microseconds, as in the other files");
    }
    profile.interval = model.interval;
    profile.counted_unit = model.counted_unit;
    profile.clock = model.clock;
  }
  return {};
}

// A folded file has only the names of its functions, so the others' can be matched only by those.
void AgreeOnDetail(std::span<Profile> profiles) {
  const auto has_only_names = [](const Profile& profile) {
    return !profile.functions.empty() &&
           std::ranges::all_of(profile.functions, [&](const Profile::Function& function) {
             return FileOrModuleOf(profile, function).empty();
           });
  };
  if (std::ranges::none_of(profiles, has_only_names)) return;
  for (Profile& profile : profiles) {
    for (Profile::Function& function : profile.functions)
      function = {.name = function.name, .kind = function.kind};
  }
}

// Gives each function of `before` the file, line and module of its namesake in `after`. A name that
// a file has twice, as anonymous functions do, must have the same line too.
void AlignFunctions(Profile& before, Profile& after) {
  using Key = std::tuple<std::string, std::string, std::string, Profile::Function::Kind>;
  const auto key_of = [](const Profile& profile, const Profile::Function& function) {
    const std::string_view module =
        function.module != ModuleIndex::kNone ? FileName(profile[function.module].path) : "";
    return Key(function.name, FileName(function.file), module, function.kind);
  };
  std::map<Key, std::set<uint32_t>> lines_before;
  for (const Profile::Function& function : before.functions)
    lines_before[key_of(before, function)].insert(function.line);
  std::map<Key, std::map<uint32_t, const Profile::Function*>> namesakes;
  for (const Profile::Function& function : after.functions)
    namesakes[key_of(after, function)].emplace(function.line, &function);

  // A header that is included by several paths gives several entries for one function.
  for (Profile::Function& function : after.functions)
    function = *namesakes[key_of(after, function)].at(function.line);

  const size_t first_new_module = before.modules.size();
  before.modules.insert(before.modules.end(), after.modules.begin(), after.modules.end());
  for (Profile::Function& function : before.functions) {
    const Key key = key_of(before, function);
    const auto& by_line = namesakes[key];
    const auto match = by_line.size() == 1 && lines_before[key].size() == 1
                           ? by_line.begin()
                           : by_line.find(function.line);
    if (match == by_line.end()) continue;
    function = *match->second;
    if (function.module != ModuleIndex::kNone)
      function.module = static_cast<ModuleIndex>(first_new_module + Raw(function.module));
  }
}

// Moves every event to one thread, and drops what a comparison has no use for.
void GatherIntoOneThread(Profile& profile, ThreadId id, const char* name, double scale) {
  Profile::Thread all{.id = id, .name = name};
  for (const Profile::Thread& thread : profile.threads) {
    for (Profile::Sample sample : thread.samples) {
      sample.weight = std::llround(static_cast<double>(sample.weight) * scale);
      all.samples.push_back(sample);
    }
    for (Profile::Allocation block : thread.allocations) {
      block.count *= scale;
      all.allocations.push_back(block);
    }
  }
  profile.threads = {std::move(all)};
  profile.start_time = {};
  profile.process_id = 0;
  profile.is_aggregated = true;
  profile.keeps_code = false;
  for (Profile::Frame& frame : profile.frames) frame.code = CodeIndex::kNone;
}

Profile AddUp(std::span<Profile> profiles) {
  ProfileMerger merger;
  uint64_t block_count = 0;
  for (Profile& profile : profiles) {
    for (Profile::Thread& thread : profile.threads) {
      for (Profile::Allocation& block : thread.allocations) block.id = AllocationId{++block_count};
    }
    merger.Add(profile);
  }
  return std::move(merger).Finish();
}

// Each window of a recording repeats the blocks that are still live, so only a process's last
// counts.
void KeepLastLiveBlocks(std::span<Profile> profiles) {
  std::set<int64_t> later_processes;
  for (Profile& profile : profiles | std::views::reverse) {
    if (profile.process_id == 0 || later_processes.insert(profile.process_id).second) continue;
    for (Profile::Thread& thread : profile.threads)
      std::erase_if(thread.allocations,
                    [](const Profile::Allocation& block) { return block.carried_over; });
  }
}

}  // namespace

Result<Profile> MergeProfiles(std::vector<Profile> profiles) {
  if (profiles.size() == 1) return std::move(profiles[0]);
  if (const Status agreed = AgreeOnUnits(profiles); !agreed.ok()) return agreed.error();
  AgreeOnDetail(profiles);
  std::ranges::stable_sort(profiles, {}, &Profile::start_time);
  KeepLastLiveBlocks(profiles);

  const bool has_several_processes = std::ranges::any_of(profiles, [&](const Profile& profile) {
    return profile.process_id != profiles[0].process_id;
  });
  const auto dated = std::ranges::find_if(
      profiles, [](const Profile& it) { return it.start_time.time_since_epoch().count() != 0; });
  for (Profile& profile : profiles) {
    if (dated != profiles.end())
      profile.start_time = std::max(profile.start_time, dated->start_time);
    for (Profile::Thread& thread : profile.threads) {
      if (has_several_processes && thread.process_id == 0) {
        thread.process_id = profile.process_id;
        thread.program = profile.program;
      }
      thread.serial = static_cast<uint64_t>(thread.process_id);
    }
  }
  return AddUp(profiles);
}

Result<Profile> PutSideBySide(Profile before, Profile after, bool normalize) {
  std::array both = {std::move(before), std::move(after)};
  if (const Status agreed = AgreeOnUnits(both); !agreed.ok()) return agreed.error();
  AgreeOnDetail(both);
  AlignFunctions(both[0], both[1]);
  const auto total = [&both](size_t side) {
    return static_cast<double>(TotalOf(both[side], both[1].metric));
  };
  GatherIntoOneThread(both[0], ThreadId{0}, "before",
                      normalize && total(0) > 0 ? total(1) / total(0) : 1);
  GatherIntoOneThread(both[1], ThreadId{1}, "after", 1);
  return AddUp(both);
}

}  // namespace vmp::internal
