#pragma once

#include <vector>

#include "codemap/infer/instruction.h"

namespace vmp::infer {

enum class BlockIndex : uint32_t { kNone = UINT32_MAX };

// Instructions that run one after another. A call ends a block.
struct Block {
  const Instruction& last() const { return instructions.back(); }
  uint32_t offset() const { return instructions.front().offset; }

  std::span<const Instruction> instructions;
  BlockIndex next = BlockIndex::kNone;  // What it falls into, or a call returns to.
  std::span<const BlockIndex> targets;  // What it jumps or branches to.
  bool is_target = false;
  bool is_called = false;
  bool follows_padding = false;  // And nothing else, since the block before.
  // No entry is seen to lead here: it is a landing pad, a case of a table that lies elsewhere, or
  // data that happens to decode.
  bool is_orphan = false;
};

// A region's code as blocks, in order of offset. Padding and data belong to none.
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
  // The block that starts there, if any.
  BlockIndex BlockAt(uint32_t offset) const;

 private:
  void Link(const auto& cases_by_jump);

  std::vector<Instruction> instructions_;
  std::vector<BlockIndex> targets_;
  std::vector<Block> blocks_;
};

}  // namespace vmp::infer
