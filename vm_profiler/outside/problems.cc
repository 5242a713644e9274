#include "vm_profiler/outside/problems.h"

#include <algorithm>
#include <cstdint>

namespace vmp::internal {

void Problems::Add(const std::string& problem, const std::string& process) {
  constexpr size_t kMostProblems = 50;
  constexpr size_t kMostNamed = 3;
  if (problems_.size() >= kMostProblems && !problems_.contains(problem)) return;
  Affected& affected = problems_[problem];
  if (process.empty() || process == affected.last ||
      std::ranges::count(affected.named, process) > 0)
    return;
  if (++affected.count <= kMostNamed) affected.named.push_back(process);
  affected.last = process;
}

std::vector<std::string> Problems::Lines() const {
  std::vector<std::string> lines;
  for (const auto& [problem, affected] : problems_) {
    std::string line = problem;
    for (const std::string& process : affected.named)
      line.append(&process == affected.named.data() ? ". In: " : ", ").append(process);
    if (const size_t more = affected.count - affected.named.size())
      line.append(" and ").append(std::to_string(more)).append(" more");
    // Some of the text is the program's, and must not be able to control the terminal.
    std::ranges::replace_if(line, [](char byte) { return static_cast<uint8_t>(byte) < ' '; }, ' ');
    lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace vmp::internal
