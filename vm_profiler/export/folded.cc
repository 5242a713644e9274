#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <unordered_map>

#include "vm_profiler/export/formats.h"
#include "vm_profiler/export/text.h"
#include "vm_profiler/export/weights.h"

namespace vmp::internal {
namespace {

// The folded format has no escapes, so this rewrites whatever a reader would misparse.
std::string FoldedLabel(std::string label) {
  std::ranges::replace(label, ';', ':');
  // flamegraph.pl would take a number at the end for a second count.
  const size_t before_number = label.find_last_not_of("0123456789.");
  if (before_number != std::string::npos && label[before_number] == ' ') label[before_number] = '_';
  // Readers take a file that starts with '{' for JSON, and a line that starts with '#' for a
  // comment. A leading space is guarded too.
  if (label[0] == '{' || label[0] == '#' || label[0] == ' ') label.insert(0, 1, '_');
  return label;
}

// The weight of each line of the file. The format has no line numbers, so stacks that differ only
// in those are merged.
std::map<std::string, int64_t> WeightsByLine(const Profile& profile,
                                             std::span<const Profile::Thread> threads) {
  const auto is_merged = [&profile](const Profile::Frame& frame) {
    return profile.merges_tiers && profile[frame.function].kind == Profile::Function::Kind::kScript;
  };
  std::vector<std::string> labels;
  labels.reserve(profile.frames.size());
  for (const Profile::Frame& frame : profile.frames) {
    labels.push_back(FoldedLabel(is_merged(frame)
                                     ? OneLineName(profile[frame.function].name) + " [script]"
                                     : FrameLabel(profile, frame)));
  }

  // In a profile of several processes, each stack begins with its process.
  std::map<std::string, std::unordered_map<StackIndex, int64_t>> by_process;
  for (const Profile::Thread& thread : threads) {
    auto& weights = by_process[thread.process_id != 0 ? FoldedLabel(ProcessOf(thread)) : ""];
    ForEachWeight(thread, profile.metric,
                  [&weights](StackIndex stack, int64_t weight) { weights[stack] += weight; });
  }

  std::map<std::string, int64_t> lines;
  for (const auto& [process, weights] : by_process) {
    for (const auto& [stack, weight] : weights) {
      std::string line = process;
      for (const FrameIndex frame : profile.FramesOf(stack))
        line.append(line.empty() ? "" : ";").append(labels[Raw(frame)]);
      // A frame for the tier of the leaf keeps the split in sight.
      if (stack != StackIndex::kNone && is_merged(profile[profile[stack].frame]))
        line.append(";[").append(ToString(profile[profile[stack].frame].tier)).append("]");
      lines[std::move(line)] += weight;
    }
  }
  return lines;
}

int64_t CountOf(const Profile& profile, int64_t weight) {
  const int64_t unit =
      profile.metric == Profile::Metric::kTime ? std::max<int64_t>(profile.interval.count(), 1) : 1;
  return (weight + unit / 2) / unit;
}

}  // namespace

std::string ToFolded(const Profile& profile) {
  std::string out;
  for (const auto& [line, weight] : WeightsByLine(profile, profile.threads)) {
    if (const int64_t count = CountOf(profile, weight); count > 0)
      out.append(line).append(" ").append(std::to_string(count)).append("\n");
  }
  return out;
}

std::string ToDifferentialFolded(const Profile& both) {
  std::map<std::string, std::array<int64_t, 2>> lines;
  for (const size_t side : {0, 1}) {
    for (const auto& [line, weight] : WeightsByLine(both, std::span(both.threads).subspan(side, 1)))
      lines[line][side] = CountOf(both, weight);
  }
  std::string out;
  for (const auto& [line, counts] : lines)
    out += line + ' ' + std::to_string(counts[0]) + ' ' + std::to_string(counts[1]) + '\n';
  return out;
}

}  // namespace vmp::internal
