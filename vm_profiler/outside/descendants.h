#pragma once

#include <functional>
#include <set>

#include "vm_profiler/outside/system/proc.h"

namespace vmp::internal {

// Finds a program's processes by their parents. Perf events report new processes anyway, but not
// those that were there before, or those that they may not follow.
class DescendantSearch {
 public:
  // Returns the processes that are not followed, but descend from one that is. Each is returned
  // only once.
  std::vector<ProcessId> FindNew(const std::function<bool(ProcessId)>& is_followed);

 private:
  std::set<ProcessId> judged_;
};

}  // namespace vmp::internal
