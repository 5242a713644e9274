#include <algorithm>
#include <map>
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

}  // namespace

std::string ToFolded(const Profile& profile) {
  std::vector<std::string> labels;
  labels.reserve(profile.frames.size());
  for (const Profile::Frame& frame : profile.frames)
    labels.push_back(FoldedLabel(FrameLabel(profile, frame)));

  // In a profile of several processes, each stack begins with its process.
  std::map<std::string, std::unordered_map<StackIndex, int64_t>> by_process;
  for (const Profile::Thread& thread : profile.threads) {
    auto& weights = by_process[thread.process_id != 0 ? FoldedLabel(ProcessOf(thread)) : ""];
    ForEachWeight(thread, profile.metric,
                  [&weights](StackIndex stack, int64_t weight) { weights[stack] += weight; });
  }

  // The format has no line numbers, so stacks that differ only in those are merged.
  std::map<std::string, int64_t> lines;
  for (const auto& [process, weights] : by_process) {
    for (const auto& [stack, weight] : weights) {
      std::string line = process;
      for (const FrameIndex frame : profile.FramesOf(stack))
        line.append(line.empty() ? "" : ";").append(labels[Raw(frame)]);
      lines[std::move(line)] += weight;
    }
  }

  std::string out;
  const int64_t unit =
      profile.metric == Profile::Metric::kTime ? std::max<int64_t>(profile.interval.count(), 1) : 1;
  for (const auto& [line, weight] : lines) {
    if (const int64_t count = (weight + unit / 2) / unit; count > 0) {
      out.append(line).append(" ").append(std::to_string(count)).append("\n");
    }
  }
  return out;
}

}  // namespace vmp::internal
