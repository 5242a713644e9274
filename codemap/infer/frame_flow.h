// Carries symbolic frames through a flow graph until nothing changes.
#pragma once

#include <deque>
#include <vector>

#include "codemap/infer/flow_graph.h"
#include "codemap/infer/stack_heights.h"
#include "codemap/infer/symbolic_frame.h"

namespace vmp::infer {

struct Entry {
  BlockIndex block;
  UnwindRule rule;
  bool is_stated;  // Rather than assumed.
};

struct BlockFrame {
  const SymbolicFrame* at_start = nullptr;  // Null if inference is unsure.
  Value cfa;                                // Unknown if it differs from return to return.
  int32_t popped_by_call = 0;
  // It ends in a return or a tail call, with a return address that was not seen to get into place.
  bool returns_elsewhere = false;
};

struct Frames {
  std::vector<BlockFrame> by_block;
  std::deque<SymbolicFrame> distinct;  // Most blocks have the frame of the one before.
};

// A block is visited again only when less is known of it, and so a bounded number of times.
Frames FollowFrames(const FlowGraph& graph, std::span<const Entry> entries,
                    bool callees_pop_arguments);

}  // namespace vmp::infer
