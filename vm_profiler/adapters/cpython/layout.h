#pragma once

#include "vm_profiler/adapters/cpython/cpython.h"

namespace vmp::cpython_adapter {

struct Layout {
  int minor_version = 0;
  std::vector<FrameChain::Constant> offsets;  // Under the names that the expressions use.
};

// Fails as DescribeFrames does.
Result<Layout> ReadLayout(Process& process);

}  // namespace vmp::cpython_adapter
