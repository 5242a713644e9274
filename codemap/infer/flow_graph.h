#pragma once

#include <span>
#include <vector>

#include "codemap/machine/instruction.h"

namespace vmp::infer {

using machine::Instruction;
using machine::Operand;

enum class BlockIndex : uint32_t { kNone = UINT32_MAX };

// A basic block. A call ends one too, because the callee may pop arguments or never return.
struct Block {
  const Instruction& last() const { return instructions.back(); }
  uint32_t offset() const { return instructions.front().offset; }

  std::span<const Instruction> instructions;
  BlockIndex next = BlockIndex::kNone;  // The block that it falls into, or its call returns to.
  std::span<const BlockIndex> targets;  // The blocks that it jumps or branches to.
  bool is_target = false;               // An entry, a jump, a branch or a call leads to it.
  bool is_called = false;
  // Only padding lies between the previous block and this one.
  bool follows_padding = false;
  // No path from an entry was found to it. It may be an exception landing pad, a case of a jump
  // table that lies outside the code, or data that happens to decode.
  bool is_orphan = false;
};

// The control-flow graph of a region's code, with its blocks in order of offset. Padding and data
// belong to no block.
class FlowGraph {
 public:
  FlowGraph(std::span<const uint8_t> code, Address address, std::span<const uint32_t> entries);
  FlowGraph(const FlowGraph&) = delete;
  FlowGraph& operator=(const FlowGraph&) = delete;

  std::span<const Block> blocks() const { return blocks_; }
  const Block& operator[](BlockIndex index) const { return blocks_[Raw(index)]; }
  BlockIndex IndexOf(const Block& block) const {
    return static_cast<BlockIndex>(&block - blocks_.data());
  }
  // The block that starts at `offset`, or kNone.
  BlockIndex BlockAt(uint32_t offset) const;

 private:
  void Link(const auto& cases_by_jump);

  std::vector<Instruction> instructions_;
  std::vector<BlockIndex> targets_;
  std::vector<Block> blocks_;
};

}  // namespace vmp::infer
