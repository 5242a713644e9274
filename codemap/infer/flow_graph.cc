#include "codemap/infer/flow_graph.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

namespace vmp::infer {
namespace {

using Op = Instruction::Op;

// Finds the instructions: first all that the entries lead to, then what lies in between.
class Explorer {
 public:
  struct Byte {
    uint32_t instruction : 25 = 0;  // One more than the index of the one that starts here.
    bool is_taken : 1 = false;      // By an instruction or by data.
    bool is_data : 1 = false;
    bool starts_block : 1 = false;
    bool is_target : 1 = false;
    bool is_called : 1 = false;
    bool is_padding : 1 = false;
    bool was_refused : 1 = false;  // A run from here is known not to be code.
  };

  Explorer(std::span<const uint8_t> code, Address address, std::span<const uint32_t> entries)
      : bytes(code.size()), code_(code), address_(address) {
    found.reserve(code.size() / 2);
    for (const uint32_t entry : entries) AddTarget(entry);
    Drain(/*is_certain=*/true);
    reached_count = found.size();
    for (uint32_t offset = 0; offset < code.size();) offset = ExploreGap(offset);
  }

  std::vector<Byte> bytes;
  std::vector<Instruction> found;
  size_t reached_count = 0;
  size_t run_count = 0;
  std::map<uint32_t, std::vector<uint32_t>> cases;  // By the offset of an indirect jump.

 private:
  struct Table {
    uint32_t jump, start;
  };

  void AddTarget(uint32_t offset) {
    bytes[offset].starts_block = bytes[offset].is_target = true;
    pending_.push_back(offset);
  }

  // Tables come last, since only the code around one shows where it ends.
  void Drain(bool is_certain) {
    while (!pending_.empty() || !tables_.empty()) {
      if (pending_.empty()) {
        ReadTable(tables_.back());
        tables_.pop_back();
        continue;
      }
      const uint32_t offset = pending_.back();
      pending_.pop_back();
      TakeRun(offset, /*may_overlap=*/is_certain);
    }
  }

  // Takes instructions up to the end of a block, unless they turn out not to be code. They may
  // overlap others that were reached, since data after a call that never returns can pass for a
  // jump. Returns where it stopped.
  uint32_t TakeRun(uint32_t start, bool may_overlap) {
    const size_t first = found.size();
    uint32_t offset = start;
    while (offset < code_.size() && bytes[offset].instruction == 0) {
      const auto next = bytes[offset].was_refused ? std::nullopt : Decode(code_, address_, offset);
      if (!next || (may_overlap ? bytes[offset].is_data : Overlaps(*next))) {
        for (; found.size() > first; found.pop_back())
          bytes[found.back().offset].was_refused = true;
        return offset;
      }
      offset = found.emplace_back(*next).end();
      if (next->ends_block()) break;
    }
    if (found.size() == first) return offset;
    ++run_count;
    ResolveTarget(std::span(found).subspan(first));
    bytes[start].starts_block = true;
    if (offset < code_.size()) bytes[offset].starts_block = true;
    for (size_t i = first; i < found.size(); ++i) Take(i);
    Follow(found.back());
    return offset;
  }

  // Code that may be placed anywhere jumps through a register that it has just loaded.
  static void ResolveTarget(std::span<Instruction> run) {
    Instruction& jump = run.back();
    if (jump.op != Op::kJump || jump.from.kind != Operand::Kind::kRegister) return;
    for (size_t i = run.size() - 1; i-- > 0;) {
      if (!run[i].Writes(jump.from.reg)) continue;
      if (run[i].op == Op::kMove && run[i].table != Instruction::kNowhere) {
        jump.is_direct = true;
        jump.target = run[i].table;
      }
      return;
    }
  }

  bool Overlaps(const Instruction& instruction) const {
    return std::ranges::any_of(std::span(bytes).subspan(instruction.offset, instruction.size),
                               [](Byte byte) { return byte.is_taken; });
  }

  void MarkTaken(size_t offset, size_t size, bool is_data) {
    for (size_t i = offset; i < std::min(offset + size, bytes.size()); ++i) {
      bytes[i].is_taken = true;
      bytes[i].is_data = is_data;
    }
  }

  void Take(size_t index) {
    const Instruction& instruction = found[index];
    bytes[instruction.offset].instruction = (index + 1) & 0x1ffffff;
    MarkTaken(instruction.offset, instruction.size, /*is_data=*/false);
    if (instruction.data != Instruction::kNowhere)
      MarkTaken(static_cast<size_t>(instruction.data), sizeof(int32_t), /*is_data=*/true);
    if (instruction.table != Instruction::kNowhere)
      latest_table_ = {instruction.offset, static_cast<uint32_t>(instruction.table)};
  }

  void Follow(const Instruction& last) {
    if (last.ends_block() && last.target != Instruction::kNowhere) {
      const auto target = static_cast<uint32_t>(last.target);
      AddTarget(target);
      if (last.op == Op::kCall) bytes[target].is_called = true;
    }
    constexpr uint32_t kFarthestFromItsJump = 64;
    if (last.op == Op::kJump && !last.is_direct && latest_table_ &&
        last.offset - latest_table_->jump < kFarthestFromItsJump) {
      tables_.push_back({last.offset, latest_table_->start});
    }
    if ((last.op == Op::kCall || last.op == Op::kBranch) && last.end() < code_.size())
      pending_.push_back(last.end());
  }

  template <typename Entry>
  std::optional<uint32_t> CaseAt(size_t offset, Address base) const {
    Entry entry = 0;
    if (offset + sizeof entry > code_.size() || bytes[offset].is_taken || bytes[offset].is_target)
      return std::nullopt;
    std::memcpy(&entry, &code_[offset], sizeof entry);
    const size_t target = base + entry - address_;
    if (entry == 0 || target >= code_.size() ||
        (bytes[target].is_taken && bytes[target].instruction == 0))
      return std::nullopt;
    return static_cast<uint32_t>(target);
  }

  template <typename Entry>
  bool ReadCases(Table table, Address base) {
    size_t offset = table.start;
    for (; const auto target = CaseAt<Entry>(offset, base); offset += sizeof(Entry)) {
      MarkTaken(offset, sizeof(Entry), /*is_data=*/true);
      AddTarget(*target);
      cases[table.jump].push_back(*target);
    }
    return offset != table.start;
  }

  // Its entries are addresses, or distances from its start.
  void ReadTable(Table table) {
    if (!ReadCases<uint64_t>(table, Address())) ReadCases<int32_t>(table, address_ + table.start);
  }

  // Returns where to look next.
  uint32_t ExploreGap(uint32_t offset) {
    if (bytes[offset].is_taken) return offset + 1;
    const std::optional<Instruction> first = Decode(code_, address_, offset);
    if (!first || Overlaps(*first)) return offset + 1;
    if (first->op == Op::kNop || first->op == Op::kTrap) {
      for (; offset < first->end(); ++offset) bytes[offset].is_padding = true;
      return offset;
    }
    TakeRun(offset, /*may_overlap=*/false);
    Drain(/*is_certain=*/false);
    return offset + 1;
  }

  std::span<const uint8_t> code_;
  Address address_;
  std::vector<uint32_t> pending_;
  std::vector<Table> tables_;
  std::optional<Table> latest_table_;  // With the instruction that names it in place of the jump.
};

}  // namespace

FlowGraph::FlowGraph(std::span<const uint8_t> code, Address address,
                     std::span<const uint32_t> entries) {
  Explorer explorer(code, address, entries);
  const auto& bytes = explorer.bytes;
  instructions_ = std::move(explorer.found);
  blocks_.reserve(2 * explorer.run_count);  // The end of each run may split another.
  bool only_padding = true;
  uint32_t covered = 0;
  for (uint32_t offset = 0; offset < bytes.size(); ++offset) {
    const Explorer::Byte start = bytes[offset];
    if (!start.starts_block || start.instruction == 0) {
      only_padding &= start.is_padding || offset < covered;
      continue;
    }
    // A block is all or part of one run, and so its instructions were found one after another.
    const auto first = instructions_.begin() + start.instruction - 1;
    auto last = first;
    while (!last->ends_block() && last->end() < bytes.size() && !bytes[last->end()].starts_block)
      ++last;
    covered = last->end();
    blocks_.push_back({.instructions = {first, last + 1},
                       .is_target = start.is_target,
                       .is_called = start.is_called,
                       .follows_padding = std::exchange(only_padding, true),
                       .is_orphan = start.instruction > explorer.reached_count});
  }

  Link(explorer.cases);
}

void FlowGraph::Link(const auto& cases_by_jump) {
  size_t target_count = blocks_.size();
  for (const auto& [jump, cases] : cases_by_jump) target_count += cases.size();
  targets_.reserve(target_count);  // Blocks point into it, so it may not move.
  for (Block& block : blocks_) {
    const Instruction& last = block.last();
    if (!last.ends_block() || last.op == Op::kCall || last.op == Op::kBranch) {
      const bool is_adjacent = &block != &blocks_.back() && (&block + 1)->offset() == last.end();
      block.next = is_adjacent ? IndexOf(*(&block + 1)) : BlockAt(last.end());
    }
    const size_t first = targets_.size();
    const auto add = [this](uint32_t offset) {
      if (const BlockIndex target = BlockAt(offset); target != BlockIndex::kNone)
        targets_.push_back(target);
    };
    if (last.op != Op::kJump && last.op != Op::kBranch) continue;
    if (last.target != Instruction::kNowhere) add(static_cast<uint32_t>(last.target));
    if (const auto cases = cases_by_jump.find(last.offset); cases != cases_by_jump.end())
      std::ranges::for_each(cases->second, add);
    block.targets = std::span(targets_).subspan(first);
  }
}

BlockIndex FlowGraph::BlockAt(uint32_t offset) const {
  const auto found = std::ranges::lower_bound(blocks_, offset, {}, &Block::offset);
  return found != blocks_.end() && found->offset() == offset ? IndexOf(*found) : BlockIndex::kNone;
}

}  // namespace vmp::infer
