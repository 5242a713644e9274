// Works out how many bytes each call pops, which its instruction does not say.
//
// The stack pointer is the same on every path into a block, and at a return it is where it was
// at the entry. Those equations settle most calls. The rest take what the calling convention
// suggests.
#pragma once

#include <optional>
#include <vector>

#include "codemap/infer/flow_graph.h"

namespace vmp::infer {

// A height is the stack pointer minus its value at the function's entry.
struct BlockHeight {
  std::optional<int32_t> at_start;
  int32_t popped_by_call = 0;
  bool call_returns = true;
};

struct EntryHeight {
  BlockIndex block;
  std::optional<int32_t> height;
};

// Returns one result for each block of the graph.
std::vector<BlockHeight> SolveHeights(const FlowGraph& graph, std::span<const EntryHeight> entries,
                                      bool callees_pop_arguments);

}  // namespace vmp::infer
