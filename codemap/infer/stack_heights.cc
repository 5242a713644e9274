#include "codemap/infer/stack_heights.h"

#include <algorithm>
#include <array>
#include <utility>

namespace vmp::infer {
namespace {

using internal::IsCalleeSaved;
using Op = Instruction::Op;

// Solves equations of the form `x - y = constant`. It is a union-find in which each link also holds
// the difference between its two unknowns.
class Differences {
 public:
  struct Term {
    uint32_t unknown = 0;
    int64_t plus = 0;
  };

  explicit Differences(size_t count) : links_(count) {
    for (uint32_t i = 0; i < count; ++i) links_[i].unknown = i;
  }

  std::optional<int64_t> Between(Term from, Term to) {
    from = Resolve(from), to = Resolve(to);
    return from.unknown == to.unknown ? std::optional(to.plus - from.plus) : std::nullopt;
  }

  // Adds the equation `to - from = wanted`, unless that difference is known already. Either way,
  // returns the difference.
  int64_t Relate(Term from, Term to, int64_t wanted = 0) {
    from = Resolve(from), to = Resolve(to);
    if (from.unknown == to.unknown) return to.plus - from.plus;
    const int64_t distance = from.plus + wanted - to.plus;
    if (from.unknown < to.unknown) {
      links_[to.unknown] = {from.unknown, distance};
    } else {
      links_[from.unknown] = {to.unknown, -distance};
    }
    return wanted;
  }

 private:
  // Rewrites a term so that its unknown is the root of its set. It halves the path as it goes.
  Term Resolve(Term term) {
    while (links_[term.unknown].unknown != term.unknown) {
      Term& link = links_[term.unknown];
      link = {links_[link.unknown].unknown, link.plus + links_[link.unknown].plus};
      term = {link.unknown, term.plus + link.plus};
    }
    return term;
  }

  std::vector<Term> links_;
};

using Term = Differences::Term;
constexpr Term kZero;

bool SavesRegister(const Instruction& instruction) {
  return instruction.op == Op::kPush && instruction.from.is_register() &&
         IsCalleeSaved(instruction.from.reg);
}

// The offset from the stack pointer, as it was before the instruction, at which that loads or
// stores `reg`.
std::optional<int32_t> SlotOf(Register reg, const Instruction& in) {
  if (!(in.loads() ? in.to : in.from).Is(reg) && in.second != reg) return std::nullopt;
  const int32_t within = in.second == reg ? kWordSize : 0;
  if (in.op == Op::kPop) return within;
  if (in.op == Op::kPush) return within - in.stack_bytes;
  const Operand& memory = in.memory();
  if (!memory.is_memory() || memory.reg != cpu::kStackPointer) return std::nullopt;
  return memory.offset + within;
}

struct SavedRegisterAccess {
  Register reg;
  int32_t offset;  // Of its slot, from the stack pointer before the instruction.
};

// Recognizes a push or pop of a callee-saved register, or any store or load of the link register on
// the stack.
std::optional<SavedRegisterAccess> SavedRegisterAccessOf(const Instruction& in) {
  const bool pushes_or_pops = in.op == Op::kPush || in.op == Op::kPop;
  if (cpu::kLinkRegister && (pushes_or_pops || in.op == Op::kMove)) {
    if (const std::optional<int32_t> slot = SlotOf(*cpu::kLinkRegister, in))
      return SavedRegisterAccess{*cpu::kLinkRegister, *slot};
  }
  const Operand& moved = in.loads() ? in.to : in.from;
  if (!pushes_or_pops || !moved.is_register() || !IsCalleeSaved(moved.reg)) return std::nullopt;
  return SavedRegisterAccess{moved.reg, in.op == Op::kPush ? -in.stack_bytes : 0};
}

// Unknown 0 is the stack pointer at the entry. Each block has two more: the stack pointer at its
// start, and the one after any instruction in it that does not move it by a constant.
class Solver {
 public:
  Solver(const FlowGraph& graph, std::span<const EntryHeight> entries, bool callees_pop)
      : heights(graph.blocks().size()),
        graph_(graph),
        callees_pop_(callees_pop),
        is_entry_(heights.size()),
        differences_(1 + 2 * heights.size()) {
    for (const auto& [block, height] : entries) {
      is_entry_[Raw(block)] = true;
      if (height) differences_.Relate(kZero, StartOf(block), *height);
    }
    ends_.reserve(heights.size());
    for (const Block& block : graph.blocks()) ends_.push_back(FindEnd(block));
    // Where equations conflict the first one wins, so they are added from the most certain to the
    // least.
    for (const bool orphans : {false, true}) {
      for (const auto add : {&Solver::AddJumps, &Solver::AddRestore, &Solver::AddReturn,
                             &Solver::AddCall, &Solver::AddCallBeforeTarget}) {
        for (const Block& block : graph.blocks()) {
          if (block.is_orphan == orphans) (this->*add)(block);
        }
      }
    }
    for (size_t i = 0; i < heights.size(); ++i) {
      const auto height = differences_.Between(kZero, StartOf(static_cast<BlockIndex>(i)));
      if (height && std::in_range<int32_t>(*height))
        heights[i].at_start = static_cast<int32_t>(*height);
    }
  }

  std::vector<BlockHeight> heights;
  bool met_popping_callee = false;

 private:
  static Term StartOf(BlockIndex block) { return {1 + 2 * Raw(block)}; }
  Term EndOf(const Block& block) const { return ends_[Raw(graph_.IndexOf(block))]; }

  Term FindEnd(const Block& block) const {
    const Term start = StartOf(graph_.IndexOf(block));
    Term end = start;
    for (const Instruction& instruction : block.instructions) {
      const std::optional<int32_t> change = StackChangeOf(instruction);
      end = change ? Term{end.unknown, end.plus + *change} : Term{start.unknown + 1};
    }
    return end;
  }

  // A jump to an entry may be a tail call, which can move the return address.
  bool IsInSameFunction(BlockIndex next) const {
    return next != BlockIndex::kNone && !is_entry_[Raw(next)];
  }

  void AddJumps(const Block& block) {
    for (const BlockIndex target : block.targets) {
      if (IsInSameFunction(target)) differences_.Relate(EndOf(block), StartOf(target));
    }
    if (block.last().op != Op::kCall && IsInSameFunction(block.next))
      differences_.Relate(EndOf(block), StartOf(block.next));
  }

  // A function restores a register from the slot in which its prologue saved it. That gives the
  // height at two kinds of exit where the stack pointer need not be what it was at the entry:
  //
  // - a return through the link register, before which the function pops its own arguments;
  // - a tail call, which may have moved the return address. Only a pop counts there, because a
  // plain
  //   load before an indirect jump may just be reloading a spilled value.
  //
  // Blocks are visited in order of offset, and so a function's prologue comes first.
  void AddRestore(const Block& block) {
    if (is_entry_[Raw(graph_.IndexOf(block))]) saved_at_ = {};
    const bool returns = block.last().op == Op::kReturn;
    const bool tail_calls = block.last().op == Op::kJump &&
                            (block.targets.empty() || !IsInSameFunction(block.targets[0]));

    Term sp = StartOf(graph_.IndexOf(block));
    std::optional<std::pair<Term, Term>> last_restore;
    for (const Instruction& in : block.instructions) {
      const std::optional<int32_t> change = StackChangeOf(in);
      if (!change) return;
      if (const std::optional<SavedRegisterAccess> access = SavedRegisterAccessOf(in)) {
        const Term slot{sp.unknown, sp.plus + access->offset};
        std::optional<Term>& saved = saved_at_[Raw(access->reg)];
        const bool shows_height =
            returns ? access->reg == cpu::kLinkRegister : tail_calls && in.op == Op::kPop;
        if (!in.loads() && !saved) saved = slot;
        if (in.loads() && saved && shows_height) last_restore = {*saved, slot};
      }
      sp.plus += *change;
    }
    if (last_restore) differences_.Relate(last_restore->first, last_restore->second);
  }

  // At a return the height is zero, unless the block may have moved the return address.
  void AddReturn(const Block& block) {
    const auto may_move_return_address = [](const Instruction& instruction) {
      return instruction.op == Op::kPush ||
             (instruction.op == Op::kMove && instruction.to.is_memory() &&
              instruction.to.reg == cpu::kStackPointer);
    };
    if (block.last().op == Op::kReturn &&
        std::ranges::none_of(block.instructions, may_move_return_address))
      differences_.Relate(kZero, EndOf(block));
  }

  // What follows a call that never returns is padding, or is reached from elsewhere.
  bool MayNotReturn(const Block& block) const {
    const Block& next = graph_[block.next];
    return next.is_target || next.instructions.front().op == Op::kNop;
  }

  void AddCall(const Block& block) {
    if (block.last().op == Op::kCall && IsInSameFunction(block.next) && !MayNotReturn(block))
      SettleCall(block);
  }

  void AddCallBeforeTarget(const Block& block) {
    if (block.last().op == Op::kCall && IsInSameFunction(block.next) && MayNotReturn(block))
      SettleCall(block);
  }

  // Finds what a call pops: what the equations say, or else what the calling convention suggests.
  // If the equations give an amount that makes no sense, the call is taken never to return.
  void SettleCall(const Block& block) {
    BlockHeight& height = heights[Raw(graph_.IndexOf(block))];
    const int64_t expected = callees_pop_ ? ArgumentBytes(block) : 0;
    const int64_t popped = differences_.Relate(EndOf(block), StartOf(block.next), expected);
    const bool is_explained = popped == expected || (popped == ArgumentBytes(block) &&
                                                     (callees_pop_ || !MayNotReturn(block)));
    height.call_returns =
        is_explained || (!MayNotReturn(block) && popped >= 0 && popped <= UINT16_MAX);
    if (height.call_returns) height.popped_by_call = static_cast<int32_t>(popped);
    met_popping_callee |= height.popped_by_call > 0 && !block.is_orphan;
  }

  // The bytes that a block pushes just before its call, not counting the registers that a prologue
  // saves.
  int64_t PushedBytes(const Block& block) const {
    bool is_in_prologue = is_entry_[Raw(graph_.IndexOf(block))];
    int64_t pushed = 0;
    for (const Instruction& instruction : block.instructions) {
      const bool sets_frame_pointer =
          instruction.to.Is(cpu::kFramePointer) && instruction.from.Is(cpu::kStackPointer);
      is_in_prologue |= sets_frame_pointer;
      if (instruction.op == Op::kPush && !(is_in_prologue && SavesRegister(instruction))) {
        pushed += instruction.stack_bytes;
        is_in_prologue = false;
      } else if (sets_frame_pointer || StackChangeOf(instruction) != 0) {
        pushed = 0;
      }
    }
    return pushed;
  }

  // The bytes of arguments that a block's call would pop, if callees pop. A caller either pushes
  // its arguments, or keeps room for them, which it then reserves again right after the call.
  int64_t ArgumentBytes(const Block& block) const {
    const int64_t pushed = PushedBytes(block);
    for (const Instruction& instruction : graph_[block.next].instructions) {
      const std::optional<int32_t> change = StackChangeOf(instruction);
      if (change == 0) continue;
      // If the caller pops what it pushed, it was saving registers or calling C.
      if (instruction.op == Op::kPop) return 0;
      return instruction.op == Op::kLoadAddress && change ? std::max(pushed, -int64_t{*change})
                                                          : pushed;
    }
    return pushed;
  }

  const FlowGraph& graph_;
  bool callees_pop_;
  std::vector<bool> is_entry_;
  Differences differences_;
  std::vector<Term> ends_;
  std::array<std::optional<Term>, cpu::kRegisterCount> saved_at_;
};

}  // namespace

std::vector<BlockHeight> SolveHeights(const FlowGraph& graph, std::span<const EntryHeight> entries,
                                      bool callees_pop_arguments) {
  // If a function pops its own arguments, or one of its callees does, then that is the convention
  // for all of its calls.
  const auto pops = [](const Block& block) {
    return !block.is_orphan && block.last().popped_bytes > 0;
  };
  if (!callees_pop_arguments && std::ranges::none_of(graph.blocks(), pops)) {
    Solver solver(graph, entries, /*callees_pop=*/false);
    if (!solver.met_popping_callee) return std::move(solver.heights);
  }
  return Solver(graph, entries, /*callees_pop=*/true).heights;
}

}  // namespace vmp::infer
