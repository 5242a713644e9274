#include "vm_profiler/profile/provenance.h"

#include <algorithm>
#include <numeric>

namespace vmp::internal {

ProvenanceCounts CountFrames(const Profile& profile, std::vector<uint64_t> walks_by_stack) {
  ProvenanceCounts counts{};
  // A caller's stack has a lower index than its callee's, so one pass from the end has added up all
  // the walks that go through a stack by the time that it gets there.
  for (size_t i = profile.stacks.size(); i-- > 0;) {
    const auto [caller, frame] = profile.stacks[i];
    Count(profile[frame].provenance, walks_by_stack[i], counts);
    if (caller != StackIndex::kNone) walks_by_stack[Raw(caller)] += walks_by_stack[i];
  }
  return counts;
}

std::string_view NameOf(Provenance provenance) {
  constexpr std::array kNames = {"VM", "compiler", "inferred", "guessed", "none"};
  return kNames[Raw(std::min(provenance, Provenance::kNone))];
}

std::string ProvenanceLine(const ProvenanceCounts& counts) {
  const uint64_t total = std::reduce(counts.begin(), counts.end());
  if (total == 0) return "";
  std::string line = "Frames by source of rule:";
  for (size_t i = 0; i < counts.size(); ++i) {
    uint64_t tenths = (counts[i] * 1000 + total / 2) / total;
    // Rounding must not hide a few guesses, so 0.0% means none and 100.0% means all.
    if (counts[i] != 0 && counts[i] != total) tenths = std::clamp<uint64_t>(tenths, 1, 999);
    line.append(i == 0 ? " " : ", ").append(NameOf(static_cast<Provenance>(i)));
    line += ' ' + std::to_string(tenths / 10) + '.' + std::to_string(tenths % 10) + '%';
  }
  return line + '\n';
}

}  // namespace vmp::internal
