#pragma once

#include "vm_profiler/frame_chain.h"

namespace vmp::luajit_adapter {

// Adds the expressions that describe a frame. They expect these variables, of which any may be
// zero: `code` and `caller_code`, the first instructions of the two Lua functions, and `caller_ip`,
// which is just past the call. `index` is the number of the current instruction, counted from 1.
void AddNamesAndLines(FrameChain& chain);

}  // namespace vmp::luajit_adapter
