#include <algorithm>
#include <map>

#include "vm_profiler/export/formats.h"
#include "vm_profiler/export/text.h"
#include "vm_profiler/export/weights.h"

namespace vmp::internal {
namespace {

// The format has no escapes.
std::string FoldedLabel(const Profile& profile, const Profile::Frame& frame) {
  std::string label = FrameLabel(profile, frame);
  std::ranges::replace(label, ';', ':');
  // flamegraph.pl would take a number at the end for a second count.
  const size_t before_number = label.find_last_not_of("0123456789.");
  if (before_number != std::string::npos && label[before_number] == ' ') label[before_number] = '_';
  // Readers take a file that starts like this for JSON, and a line like this for a comment.
  if (label[0] == '{' || label[0] == '#' || label[0] == ' ') label.insert(0, 1, '_');
  return label;
}

}  // namespace

std::string ToFolded(const Profile& profile) {
  std::vector<std::string> labels;
  labels.reserve(profile.frames.size());
  for (const Profile::Frame& frame : profile.frames) labels.push_back(FoldedLabel(profile, frame));

  // Stacks that differ only in their lines become one.
  std::map<std::string, int64_t> lines;
  const std::vector<int64_t> weights = WeightsByStack(profile, profile.metric);
  for (size_t stack = 0; stack < weights.size(); ++stack) {
    if (weights[stack] == 0) continue;
    std::string line;
    for (const FrameIndex frame : profile.FramesOf(static_cast<StackIndex>(stack))) {
      line.append(line.empty() ? "" : ";").append(labels[Raw(frame)]);
    }
    lines[std::move(line)] += weights[stack];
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
