#include "codemap/infer/frame_flow.h"

#include <algorithm>
#include <queue>

#include "codemap/infer/frame_rules.h"
#include "codemap/layouts.h"

namespace vmp::infer {
namespace {

using Op = Instruction::Op;

// The scratch register that an instruction sets the stack pointer from, if any.
std::optional<Register> StackPointerSource(const Instruction& in) {
  const bool is_from_register =
      in.op == Op::kAdd || (in.op == Op::kMove && in.from.kind == Operand::Kind::kRegister);
  if (!is_from_register || !in.to.Is(cpu::kStackPointer) || in.from.reg == cpu::kStackPointer ||
      IsCalleeSaved(in.from.reg))
    return std::nullopt;
  return in.from.reg;
}

bool SetsStackPointerOddly(const Block& block) {
  return std::ranges::any_of(block.instructions, [](const Instruction& in) {
    const bool is_usual =
        in.from.kind != Operand::Kind::kNone &&
        (in.from.reg == cpu::kStackPointer || in.from.reg == cpu::kFramePointer) &&
        (in.op == Op::kAdd || in.from.kind == Operand::Kind::kRegister);
    return in.to.Is(cpu::kStackPointer) && !is_usual;
  });
}

// What the ways out of a function say of its CFA.
class ExitEvidence {
 public:
  ExitEvidence(Value assumed, bool is_stated) : assumed_(assumed), is_stated_(is_stated) {}

  void AddReturn(Value callers_sp) {
    const Value cfa = callers_sp.is_anchored() ? Value() : callers_sp;
    returned_to_ = returned_to_.value_or(cfa) == cfa ? cfa : Value();
  }
  // With the return address where a call leaves it.
  void AddTailCall(Value sp, const ExitEvidence* callee) {
    const Value callees_cfa = callee != nullptr ? callee->returned_to_.value_or(Value()) : Value();
    if (callees_cfa.base == Value::Base::kEntry && sp.base == Value::Base::kEntry) {
      AddReturn(sp.Plus(callees_cfa.offset));
    } else if (sp != Value::Entry(0)) {
      moved_return_address_ = true;
    }
  }

  Value Cfa() const {
    return returned_to_.value_or(moved_return_address_ && !is_stated_ ? Value() : assumed_);
  }

 private:
  Value assumed_;
  bool is_stated_;
  std::optional<Value> returned_to_;
  bool moved_return_address_ = false;
};

// Blocks are settled a tree at a time: all that one entry or one orphan leads to. A path into an
// earlier tree changes nothing there, so a wrong guess about an orphan stays in its own.
class Flow {
 public:
  Flow(const FlowGraph& graph, std::span<const Entry> entries, bool callees_pop_arguments)
      : frames(graph.blocks().size()),
        graph_(graph),
        notes_(frames.size()),
        follows_everything_(std::ranges::any_of(graph.blocks(), SetsStackPointerOddly)) {
    std::vector<EntryHeight> known;
    for (const Entry& entry : entries) {
      notes_[Raw(entry.block)].function = static_cast<uint32_t>(functions_.size());
      notes_[Raw(entry.block)].is_entry = true;
      functions_.emplace_back(SymbolicFrame::CfaOf(entry.rule), entry.is_stated);
      const Value sp = SymbolicFrame(entry.rule, false).sp();
      known.push_back(
          {entry.block, sp.base == Value::Base::kEntry ? std::optional(sp.offset) : std::nullopt});
    }
    heights_ = SolveHeights(graph, known, callees_pop_arguments);
    for (const Entry& entry : entries) GrowFromEntry(entry);
    for (const Block& block : graph.blocks()) {
      if (notes_[Raw(graph.IndexOf(block))].tree == 0) GrowFromOrphan(graph.IndexOf(block));
      if (frames[Raw(graph.IndexOf(block))].at_start) Remember(block);
    }
    SettleCfas();
  }

  std::vector<BlockFrame> frames;
  std::deque<SymbolicFrame> distinct;

 private:
  struct Note {
    uint32_t tree = 0;  // 0 until one takes it.
    uint32_t function = 0;
    bool is_entry = false;
    bool is_queued = false;
    bool has_only_links = false;
    bool was_put_off = false;
    // As of its last visit:
    bool contradicts_root = false;
    std::optional<Value> returns_to, tail_calls_at;
  };
  // A frame that an orphan may begin with.
  struct Candidate {
    SymbolicFrame frame;
    uint32_t function;
  };

  static constexpr uint32_t kNewFunction = UINT32_MAX;

  void GrowFromEntry(const Entry& entry) {
    const uint32_t function = notes_[Raw(entry.block)].function;
    const Candidate as_given{SymbolicFrame(entry.rule, follows_everything_), function};
    if (!first_entry_) first_entry_ = as_given;
    if (Grow(entry.block, as_given)) return;
    if (entry.is_stated || !Grow(entry.block, FrameAlreadyBuilt(function))) GiveUp();
  }

  Candidate FrameAlreadyBuilt(uint32_t function) const {
    return {SymbolicFrame(layouts::FramePointerBody(), follows_everything_), function};
  }

  // Notes the places from which control may reach an orphan.
  void Remember(const Block& block) {
    const Instruction& last = block.last();
    const bool is_dispatch = last.op == Op::kJump && !last.is_direct && block.targets.empty();
    if (!is_dispatch && last.op != Op::kCall && last.op != Op::kTrap) return;
    (is_dispatch ? dispatches_ : calls_).push_back(graph_.IndexOf(block));
  }

  Candidate AtEndOf(BlockIndex index) const {
    SymbolicFrame frame = *frames[Raw(index)].at_start;
    for (const Instruction& instruction : graph_[index].instructions) frame.Execute(instruction);
    if (graph_[index].last().op == Op::kCall)
      frame.ReturnFromCall(graph_[index].last(), heights_[Raw(index)].popped_by_call);
    return {frame, notes_[Raw(index)].function};
  }

  // An orphan has the frame of a nearby dispatch, call or trap, or of the entry. Where its own way
  // out does not tell which, the deepest frame that has no arguments pushed is the function's body.
  std::vector<Candidate> CandidatesFor(BlockIndex orphan) const {
    constexpr size_t kNearby = 3;
    std::vector<Candidate> all;
    for (const std::vector<BlockIndex>* blocks : {&dispatches_, &calls_}) {
      const size_t first = all.size();
      for (size_t i = blocks->size(); i-- > 0 && all.size() < first + kNearby;)
        all.push_back(AtEndOf((*blocks)[i]));
      const auto shallower = [](const Candidate& a, const Candidate& b) {
        return std::pair(a.frame.slots().size(), a.frame.sp().offset) >
               std::pair(b.frame.slots().size(), b.frame.sp().offset);
      };
      std::stable_sort(all.begin() + static_cast<ptrdiff_t>(first), all.end(), shallower);
    }
    if (first_entry_) all.push_back(*first_entry_);
    // A jump with no frame may just be a tail call.
    std::ranges::stable_partition(
        all, [](const Candidate& it) { return it.frame.sp() != Value::Entry(0); });
    const std::optional<int32_t> height = heights_[Raw(orphan)].at_start;
    std::erase_if(all, [&](const Candidate& it) {
      return height && !it.frame.has_frame_pointer() && it.frame.sp() != Value::Entry(*height);
    });
    if (all.size() > kNearby) all.erase(all.begin() + kNearby, all.end());
    for (Candidate& it : all) {
      if (it.frame.has_frame_pointer() && (!height || it.frame.sp() != Value::Entry(*height)))
        it.frame.ForgetStackPointer(graph_[orphan].offset());
    }
    if (!height) all.push_back(FrameAlreadyBuilt(kNewFunction));
    // It may be a function that only other code calls.
    if (height == 0)
      all.push_back({SymbolicFrame(layouts::AtEntry(), follows_everything_), kNewFunction});
    return all;
  }

  void GrowFromOrphan(BlockIndex orphan) {
    tree_blocks_ = {orphan};
    for (const Candidate& candidate : CandidatesFor(orphan)) {
      if (Grow(orphan, candidate)) return;
    }
    GiveUp();
  }

  // Leaves the last tree's blocks taken, but with no frames.
  void GiveUp() {
    for (const BlockIndex block : tree_blocks_) notes_[Raw(block)].tree = UINT32_MAX;
  }

  // Returns false, and takes nothing, if the code contradicts the root's frame.
  bool Grow(BlockIndex root, const Candidate& candidate) {
    ++tree_;
    function_ = std::min(candidate.function, static_cast<uint32_t>(functions_.size()));
    if (function_ == functions_.size())
      functions_.emplace_back(Value::Entry(cpu::kBytesPushedByCall), false);
    root_ = root;
    tree_blocks_.clear();
    Arrive(root, candidate.frame, root);
    // Sweeps in order of offset, so that a join has mostly heard from all its paths.
    while (!next_sweep_.empty() || !put_off_.empty()) {
      if (next_sweep_.empty()) {
        next_sweep_.push(put_off_.front());
        put_off_.pop();
      }
      for (std::swap(this_sweep_, next_sweep_); !this_sweep_.empty();) {
        const BlockIndex block = this_sweep_.top();
        this_sweep_.pop();
        Visit(block);
      }
    }
    if (std::ranges::none_of(
            tree_blocks_, [this](BlockIndex block) { return notes_[Raw(block)].contradicts_root; }))
      return true;
    for (const BlockIndex block : tree_blocks_) {
      frames[Raw(block)] = {};
      Note& note = notes_[Raw(block)];
      note = {.function = note.function, .is_entry = note.is_entry};
    }
    return false;
  }

  void Visit(BlockIndex index) {
    const Block& block = graph_[index];
    Note& note = notes_[Raw(index)];
    note.is_queued = note.contradicts_root = false;
    SymbolicFrame frame = *frames[Raw(index)].at_start;
    for (const Instruction& instruction : block.instructions) {
      frame.Execute(instruction);
      // It has unwound a frame that it was not known to have.
      note.contradicts_root |= frame.sp().base == Value::Incoming(cpu::kFramePointer).base;
    }
    if (block.last().op == Op::kCall) {
      if (!heights_[Raw(index)].call_returns || block.next == BlockIndex::kNone) return;
      note.contradicts_root |= CalleeBuildsFrame(frame, block.next);
      frame.ReturnFromCall(block.last(), heights_[Raw(index)].popped_by_call);
      if (graph_[block.next].is_target && !ComesBack(index, frame)) return;
    }
    NoteExit(index, frame);
    for (const BlockIndex target : block.targets) Arrive(target, frame, index);
    if (block.next != BlockIndex::kNone) Arrive(block.next, frame, index);
  }

  // A call that never returns may be followed by code that has the same stack pointer but has saved
  // other registers. So the other ways there are heard first.
  bool ComesBack(BlockIndex call, const SymbolicFrame& frame) {
    const SymbolicFrame* known = frames[Raw(graph_[call].next)].at_start;
    if (known != nullptr)
      return known->sp() != frame.sp() || std::ranges::equal(known->slots(), frame.slots()) ||
             Agree(*known, frame);
    if (std::exchange(notes_[Raw(call)].was_put_off, true)) return true;
    put_off_.push(call);
    return false;
  }

  // Code with no frame makes a call, and then uses locals.
  bool CalleeBuildsFrame(const SymbolicFrame& at_call, BlockIndex next) const {
    return at_call.sp() == Value::Entry(0) && !notes_[Raw(next)].is_entry &&
           std::ranges::any_of(graph_[next].instructions, &Instruction::reads_below_frame_pointer);
  }

  void NoteExit(BlockIndex index, const SymbolicFrame& frame) {
    const Block& block = graph_[index];
    const Instruction& last = block.last();
    Note& note = notes_[Raw(index)];
    note.returns_to = note.tail_calls_at = std::nullopt;
    const Value sp = frame.sp();
    const bool is_ready = frame.IsReadyToLeave(last);
    if (last.op == Op::kReturn) {
      frames[Raw(index)].returns_elsewhere = !is_ready;
      const bool was_pushed =
          block.instructions.size() > 1 && block.instructions.end()[-2].op == Op::kPush;
      note.contradicts_root |=
          !is_ready && !was_pushed && sp.base == Value::Base::kEntry && sp.offset != 0;
      // A stub that leaves a frame behind is unwound as if it had not.
      if (is_ready && !frame.has_frame_pointer())
        note.returns_to = sp.Plus(cpu::kBytesPushedByCall + last.popped_bytes);
    } else if (last.op == Op::kJump && frame.Read(last.from) == Value::ReturnAddress()) {
      if (!frame.has_frame_pointer()) note.returns_to = sp;
    } else if (last.op == Op::kJump || last.op == Op::kBranch) {
      const bool leaves = block.targets.empty() || notes_[Raw(block.targets[0])].is_entry;
      if (leaves && is_ready) note.tail_calls_at = sp;
      // With no frame pointer and a stack of unknown size, this can only be a tail call that has
      // made room for more arguments, by copying the return address along with the others.
      frames[Raw(index)].returns_elsewhere =
          leaves && last.op == Op::kJump && sp.is_anchored() &&
          frame[cpu::kFramePointer] == Value::Incoming(cpu::kFramePointer) && !RuleFor(frame, {});
    }
  }

  void Arrive(BlockIndex target, const SymbolicFrame& frame, BlockIndex from) {
    Note& note = notes_[Raw(target)];
    const SymbolicFrame*& known = frames[Raw(target)].at_start;
    if (note.is_entry && (target != root_ || known)) return;
    if (note.tree == 0) {
      note.tree = tree_;
      note.function = function_;
      tree_blocks_.push_back(target);
    } else if (note.tree != tree_) {
      if (known && graph_[from].last().op != Op::kCall && !Agree(*known, frame))
        notes_[Raw(from)].contradicts_root = true;
      return;
    }
    if (!Merge(target, frame) || std::exchange(note.is_queued, true)) return;
    (target > from ? this_sweep_ : next_sweep_).push(target);
  }

  static bool Agree(const SymbolicFrame& known, const SymbolicFrame& arriving) {
    const std::optional<UnwindRule> rule = RuleFor(known, {});
    return !rule || Holds(*rule, arriving);
  }

  // A tail call that holds its caller's links in registers may swap them for those of the caller's
  // caller, to drop an adaptor. So where such paths join, it is the registers that count.
  bool Merge(BlockIndex index, const SymbolicFrame& frame) {
    const Block& block = graph_[index];
    const SymbolicFrame*& known = frames[Raw(index)].at_start;
    bool& has_only_links = notes_[Raw(index)].has_only_links;
    if (follows_everything_ && block.is_target && frame.HasInRegister(Value::ReturnAddress())) {
      for (const Instruction& instruction : block.instructions) {
        const std::optional<Register> source = StackPointerSource(instruction);
        if (!source || frame[*source].base != Value::Base::kEntry) continue;
        SymbolicFrame links = frame;
        links.KeepOnlyLinks(*source, block.offset());
        if (!std::exchange(has_only_links, true)) known = nullptr;
        return Meet(known, links, block);
      }
    }
    return !has_only_links && Meet(known, frame, block);
  }

  bool Meet(const SymbolicFrame*& known, const SymbolicFrame& arriving, const Block& block) {
    if (known == nullptr) {
      known = Share(arriving);
      return true;
    }
    if (*known == arriving) return false;
    SymbolicFrame met = *known;
    if (!met.Meet(arriving, block.offset())) return false;
    known = Share(met);
    return true;
  }

  const SymbolicFrame* Share(const SymbolicFrame& frame) {
    if (distinct.empty() || distinct.back() != frame) distinct.push_back(frame);
    return &distinct.back();
  }

  void SettleCfas() {
    for (size_t i = 0; i < frames.size(); ++i) {
      if (const auto& sp = notes_[i].returns_to) functions_[notes_[i].function].AddReturn(*sp);
    }
    // A function that never returns itself learns from those that it jumps to.
    constexpr int kLongestChain = 4;
    for (int link = 0; link < kLongestChain && (link == 0 || functions_.size() > 1); ++link) {
      for (size_t i = 0; i < frames.size(); ++i) {
        const auto& sp = notes_[i].tail_calls_at;
        if (!sp) continue;
        const std::span targets = graph_.blocks()[i].targets;
        functions_[notes_[i].function].AddTailCall(
            *sp, targets.empty() ? nullptr : &functions_[notes_[Raw(targets[0])].function]);
      }
    }
    for (size_t i = 0; i < frames.size(); ++i) {
      if (!frames[i].at_start) continue;
      frames[i].cfa = functions_[notes_[i].function].Cfa();
      frames[i].popped_by_call = heights_[i].popped_by_call;
    }
  }

  using Sweep = std::priority_queue<BlockIndex, std::vector<BlockIndex>, std::greater<>>;

  const FlowGraph& graph_;
  std::vector<Note> notes_;
  const bool follows_everything_;
  std::vector<BlockHeight> heights_;
  std::vector<ExitEvidence> functions_;
  std::optional<Candidate> first_entry_;
  std::vector<BlockIndex> dispatches_, calls_;

  // The tree that is being grown.
  uint32_t tree_ = 0;
  uint32_t function_ = 0;
  BlockIndex root_ = BlockIndex::kNone;
  std::vector<BlockIndex> tree_blocks_;
  Sweep this_sweep_, next_sweep_;
  std::queue<BlockIndex> put_off_;
};

}  // namespace

Frames FollowFrames(const FlowGraph& graph, std::span<const Entry> entries,
                    bool callees_pop_arguments) {
  Flow flow(graph, entries, callees_pop_arguments);
  return {std::move(flow.frames), std::move(flow.distinct)};
}

}  // namespace vmp::infer
