// All that the chain interpreter does for the profiler. JIT_TEST_VM_WITHOUT_CHAIN_DESCRIPTION takes
// it out, for a build to compare the cost of calls with.
#pragma once

#include "codemap/result.h"
#include "jit_test_vm/runtime/heap_frame.h"

namespace jit_test_vm {

// Call this before a script runs. Any thread may call it, any number of times.
vmp::Status DescribeFrameChain();

// Lets the profiler find a VM's frames from the thread that runs it. Hold one around each entry
// from the host.
class ScopedRunningVm {
 public:
  explicit ScopedRunningVm(const State& state);
  ScopedRunningVm(const ScopedRunningVm&) = delete;
  ScopedRunningVm& operator=(const ScopedRunningVm&) = delete;
  ~ScopedRunningVm();

  HeapFrame* const* newest_frame;
  const ScopedRunningVm* outer;  // Of a VM whose host function runs this one.
};

// The fences emit no instruction. They keep the compiler from linking a frame before it is filled
// in, and from reusing one that is still linked.
inline void MakeNewest(State& state, HeapFrame* frame) {
#ifdef JIT_TEST_VM_WITHOUT_CHAIN_DESCRIPTION
  state.frame = frame;
#else
  std::atomic_signal_fence(std::memory_order_seq_cst);
  state.frame = frame;
  std::atomic_signal_fence(std::memory_order_seq_cst);
#endif
}

}  // namespace jit_test_vm
