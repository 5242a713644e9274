#pragma once

#include <memory>

#include "vm_profiler/chain/program.h"
#include "vm_profiler/frame_chain.h"

namespace vmp::internal {

// It allocates, and so is not for a signal handler.
Result<std::unique_ptr<ChainProgram>> CompileChain(const FrameChain& chain);

}  // namespace vmp::internal
