#include "vm_profiler/profile.h"

#include <algorithm>

namespace vmp {

std::vector<FrameIndex> Profile::FramesOf(StackIndex stack) const {
  std::vector<FrameIndex> path;
  for (; stack != StackIndex::kNone; stack = (*this)[stack].caller) {
    path.push_back((*this)[stack].frame);
  }
  std::ranges::reverse(path);
  return path;
}

}  // namespace vmp
