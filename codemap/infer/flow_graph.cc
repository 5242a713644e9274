#include "codemap/infer/flow_graph.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "codemap/machine/instruction_decoder.h"
#include "codemap/machine/stack_probes.h"

namespace vmp::infer {
namespace {

using Op = Instruction::Op;

// None if the bytes at `offset` are no instruction that a program would run.
std::optional<Instruction> DecodePlausible(std::span<const uint8_t> code, Address address,
                                           uint32_t offset) {
  std::optional<Instruction> in = machine::Decode(code, address, offset);
  if (in && in->is_implausible) in.reset();
  // A call to the next instruction enters no function. It only fetches the program counter.
  if (in && in->op == Op::kCall && std::cmp_equal(in->target, in->end()))
    in->op = cpu::kLinkRegister ? Op::kOther : Op::kPush;
  return in;
}

// Separates instructions from data and padding. It first follows every path from the entries, and
// then tries to decode the gaps that are left.
//
// A run is a sequence of instructions that ends with a jump, a call or the like. It becomes several
// blocks if a jump into its middle is found.
class Disassembler {
 public:
  struct Byte {
    uint32_t instruction : 25 = 0;  // 1 + the index of the instruction that starts here.
    bool is_claimed : 1 = false;    // It is part of an instruction or of data.
    bool is_data : 1 = false;
    bool starts_block : 1 = false;
    bool is_target : 1 = false;
    bool is_called : 1 = false;
    bool is_padding : 1 = false;
    bool is_not_code : 1 = false;  // A run through here has failed to decode.
  };

  Disassembler(std::span<const uint8_t> code, Address address, std::span<const uint32_t> entries)
      : bytes(code.size()), code_(code), address_(address) {
    found.reserve(code.size() / 2);
    for (const uint32_t entry : entries) AddTarget(entry);
    DecodePending(/*is_reached_from_entry=*/true);
    reached_count = found.size();
    for (uint32_t offset = 0; offset < code.size();) offset = ExploreGap(offset);
  }

  std::vector<Byte> bytes;
  std::vector<Instruction> found;
  size_t reached_count = 0;  // How many of `found` the entries lead to. Those come first.
  size_t run_count = 0;
  // The targets of each jump table, by the offset of the indirect jump that uses it.
  std::map<uint32_t, std::vector<uint32_t>> cases;

 private:
  struct Table {
    uint32_t jump, start;
  };

  void AddTarget(uint32_t offset) {
    bytes[offset].starts_block = bytes[offset].is_target = true;
    pending_.push_back(offset);
  }

  // Jump tables are read last, because a table does not state its size. It ends where known code or
  // data begins.
  void DecodePending(bool is_reached_from_entry) {
    while (!pending_.empty() || !tables_.empty()) {
      if (pending_.empty()) {
        ReadTable(tables_.back());
        tables_.pop_back();
        continue;
      }
      const uint32_t offset = pending_.back();
      pending_.pop_back();
      DecodeRun(offset, /*may_overlap=*/is_reached_from_entry);
    }
  }

  // Decodes the run at `start`, and accepts it unless it turns out not to be code. Returns the
  // offset at which it stopped.
  //
  // Data after a call that never returns can pass for instructions, and claim bytes that belong to
  // real ones. So a run that an entry leads to may overlap other instructions.
  uint32_t DecodeRun(uint32_t start, bool may_overlap) {
    const size_t first = found.size();
    uint32_t offset = start;
    while (offset < code_.size() && bytes[offset].instruction == 0) {
      const auto next =
          bytes[offset].is_not_code ? std::nullopt : DecodePlausible(code_, address_, offset);
      if (!next || (may_overlap ? bytes[offset].is_data : Overlaps(*next))) {
        for (; found.size() > first; found.pop_back())
          bytes[found.back().offset].is_not_code = true;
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
    for (size_t i = first; i < found.size(); ++i) Accept(i);
    QueueSuccessors(found.back());
    return offset;
  }

  // Position-independent code may load an address into a register and then jump through it. If the
  // run ends that way, this makes the jump a direct one.
  static void ResolveTarget(std::span<Instruction> run) {
    Instruction& jump = run.back();
    if (jump.op != Op::kJump || !jump.from.is_register()) return;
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
                               [](Byte byte) { return byte.is_claimed; });
  }

  void Claim(size_t offset, size_t size, bool is_data) {
    for (size_t i = offset; i < std::min(offset + size, bytes.size()); ++i) {
      bytes[i].is_claimed = true;
      bytes[i].is_data = is_data;
    }
  }

  void Accept(size_t index) {
    const Instruction& instruction = found[index];
    bytes[instruction.offset].instruction = (index + 1) & 0x1ffffff;
    Claim(instruction.offset, instruction.size, /*is_data=*/false);
    if (instruction.data != Instruction::kNowhere)
      Claim(static_cast<size_t>(instruction.data), sizeof(int32_t), /*is_data=*/true);
    if (instruction.table != Instruction::kNowhere)
      latest_table_ = {instruction.offset, static_cast<uint32_t>(instruction.table)};
  }

  void QueueSuccessors(const Instruction& last) {
    if (last.ends_block() && last.target != Instruction::kNowhere) {
      const auto target = static_cast<uint32_t>(last.target);
      AddTarget(target);
      if (last.op == Op::kCall) bytes[target].is_called = true;
    }
    constexpr uint32_t kLongestDistanceToJump = 64;
    if (last.op == Op::kJump && !last.is_direct && latest_table_ &&
        last.offset - latest_table_->jump < kLongestDistanceToJump) {
      tables_.push_back({last.offset, latest_table_->start});
    }
    if ((last.op == Op::kCall || last.op == Op::kBranch) && last.end() < code_.size())
      pending_.push_back(last.end());
  }

  template <typename Entry>
  std::optional<uint32_t> CaseAt(size_t offset, Address base) const {
    Entry entry = 0;
    if (offset + sizeof entry > code_.size() || bytes[offset].is_claimed || bytes[offset].is_target)
      return std::nullopt;
    std::memcpy(&entry, &code_[offset], sizeof entry);
    const size_t target = base + entry - address_;
    if (entry == 0 || target >= code_.size() ||
        (bytes[target].is_claimed && bytes[target].instruction == 0))
      return std::nullopt;
    return static_cast<uint32_t>(target);
  }

  template <typename Entry>
  bool ReadCases(Table table, Address base) {
    size_t offset = table.start;
    for (; const auto target = CaseAt<Entry>(offset, base); offset += sizeof(Entry)) {
      Claim(offset, sizeof(Entry), /*is_data=*/true);
      AddTarget(*target);
      cases[table.jump].push_back(*target);
    }
    return offset != table.start;
  }

  // A jump table holds either absolute addresses, or 32-bit offsets from its own start.
  void ReadTable(Table table) {
    if (!ReadCases<uint64_t>(table, Address())) ReadCases<int32_t>(table, address_ + table.start);
  }

  // Looks for padding or an orphan block at `offset`. Returns the offset to look at next.
  uint32_t ExploreGap(uint32_t offset) {
    if (bytes[offset].is_claimed) return offset + 1;
    const std::optional<Instruction> first = DecodePlausible(code_, address_, offset);
    if (!first || Overlaps(*first)) return offset + 1;
    if (first->op == Op::kNop || first->op == Op::kTrap) {
      for (; offset < first->end(); ++offset) bytes[offset].is_padding = true;
      return offset;
    }
    DecodeRun(offset, /*may_overlap=*/false);
    DecodePending(/*is_reached_from_entry=*/false);
    return offset + 1;
  }

  std::span<const uint8_t> code_;
  Address address_;
  std::vector<uint32_t> pending_;
  std::vector<Table> tables_;
  // The last address that an instruction computed, which an indirect jump soon after may use as its
  // table. Until then, `jump` is the offset of that instruction.
  std::optional<Table> latest_table_;
};

}  // namespace

FlowGraph::FlowGraph(std::span<const uint8_t> code, Address address,
                     std::span<const uint32_t> entries) {
  Disassembler disassembler(code, address, entries);
  const auto& bytes = disassembler.bytes;
  instructions_ = std::move(disassembler.found);
  blocks_.reserve(2 * disassembler.run_count);  // Each run's jump may split another run.
  bool only_padding = true;
  uint32_t covered = 0;
  machine::StackProbes probes;
  for (uint32_t offset = 0; offset < bytes.size(); ++offset) {
    const Disassembler::Byte start = bytes[offset];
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
    for (Instruction& in : std::span(first, last + 1))
      probes.Follow(in, code.subspan(in.offset, in.size));
    blocks_.push_back({.instructions = {first, last + 1},
                       .is_target = start.is_target,
                       .is_called = start.is_called,
                       .follows_padding = std::exchange(only_padding, true),
                       .is_orphan = start.instruction > disassembler.reached_count});
  }

  Link(disassembler.cases);
}

void FlowGraph::Link(const auto& cases_by_jump) {
  size_t target_count = blocks_.size();
  for (const auto& [jump, cases] : cases_by_jump) target_count += cases.size();
  // Blocks hold spans of this vector, so it must never reallocate.
  targets_.reserve(target_count);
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
