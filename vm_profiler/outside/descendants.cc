#include "vm_profiler/outside/descendants.h"

#include <map>

namespace vmp::internal {

std::vector<ProcessId> DescendantSearch::FindNew(
    const std::function<bool(ProcessId)>& is_followed) {
  std::set<ProcessId> judged;
  std::multimap<ProcessId, ProcessId> children;
  for (const ProcessId process : ListProcesses()) {
    if (is_followed(process)) continue;  // It is judged afresh if it is ever let go.
    judged.insert(process);
    // `vmp` may have been started by the very shell that it records.
    if (judged_.contains(process) || process == ThisProcessId()) continue;
    if (const std::optional<TaskStatus> status = StatusOf(process))
      children.emplace(status->parent, process);
  }
  judged_ = std::move(judged);

  std::vector<ProcessId> found;
  for (const auto& [parent, child] : children) {
    if (is_followed(parent)) found.push_back(child);
  }
  for (size_t i = 0; i < found.size(); ++i) {
    const auto [first, end] = children.equal_range(found[i]);
    for (auto next = first; next != end; ++next) found.push_back(next->second);
  }
  return found;
}

}  // namespace vmp::internal
