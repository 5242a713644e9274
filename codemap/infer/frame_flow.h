// The dataflow analysis that finds the symbolic frame at the start of each block.
#pragma once

#include <deque>
#include <vector>

#include "codemap/infer/flow_graph.h"
#include "codemap/infer/frame_rules.h"
#include "codemap/infer/stack_heights.h"

namespace vmp::infer {

struct Entry {
  BlockIndex block;
  UnwindRule rule;
  bool is_stated;  // The user gave the rule, so inference may not replace it with a guess.
};

struct BlockFrame {
  const SymbolicFrame* at_start = nullptr;  // Null if inference is unsure.
  // The CFA of the block's function. Unknown if the function's returns disagree about it.
  Value cfa;
  int32_t popped_by_call = 0;
  // The block ends in a return or a tail call, but the return address was not seen to get to where
  // that expects it. Its last rules are then worked out backwards, by RulesBeforeExit.
  bool returns_elsewhere = false;
};

struct Frames {
  std::vector<BlockFrame> by_block;
  // Owns the frames that `by_block` points to. Most blocks share the frame of the one before.
  std::deque<SymbolicFrame> distinct;
};

// A block is visited again only when its frame has lost a fact, so the time is linear in the size
// of the graph.
Frames FollowFrames(const FlowGraph& graph, std::span<const Entry> entries,
                    bool callees_pop_arguments);

}  // namespace vmp::infer
