#pragma once

#include "vm_profiler/walk.h"

namespace vmp::internal {

// What the author of a VM has to change, for the ends of a walk that are the VM's own mistake. It
// is empty for the others.
constexpr std::string_view AdviceFor(WalkEnd end) {
  if (end == WalkEnd::kBadRecord) {
    return "an interpreted frame's record outlived the function that pushed it, or was freed or "
           "overwritten. Push it in the function that runs the activation, and not in a helper "
           "that "
           "returns. After a longjmp, restore a checkpoint";
  }
  if (end == WalkEnd::kWrongTier) {
    return "an interpreted frame's position is in a region that was added as machine code. Add "
           "bytecode with Tier::kInterpreted, or in C with VMP_INTERPRETED";
  }
  if (end == WalkEnd::kBadChain) {
    return "many stacks lack script frames, because the VM's frame chain could not be read. In "
           "each, the note after [broken frame chain] names the expression that failed";
  }
  return {};
}

}  // namespace vmp::internal
