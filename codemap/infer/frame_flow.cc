#include "codemap/infer/frame_flow.h"

#include <algorithm>
#include <queue>
#include <utility>

#include "codemap/layouts.h"

namespace vmp::infer {
namespace {

using internal::IsCalleeSaved;
using machine::Tracking;
using Op = Instruction::Op;

// The scratch register that an instruction sets the stack pointer from, if any.
std::optional<Register> StackPointerSource(const Instruction& in) {
  const bool is_from_register = (in.op == Op::kLoadAddress && in.from.is_memory()) ||
                                (in.op == Op::kMove && in.from.is_register());
  if (!is_from_register || !in.to.Is(cpu::kStackPointer) || in.from.reg == cpu::kStackPointer ||
      IsCalleeSaved(in.from.reg))
    return std::nullopt;
  return in.from.reg;
}

// Most code sets the stack pointer only from itself or from the frame pointer. Only other code is
// worth the time that it takes to track every value.
Tracking TrackingNeededBy(const FlowGraph& graph) {
  for (const Block& block : graph.blocks()) {
    for (const Instruction& in : block.instructions) {
      if (!in.to.Is(cpu::kStackPointer)) continue;
      const bool is_usual =
          in.from.kind != Operand::Kind::kNone &&
          (in.from.reg == cpu::kStackPointer || in.from.reg == cpu::kFramePointer) &&
          (in.op == Op::kLoadAddress || in.from.is_register());
      if (!is_usual) return Tracking::kEverything;
    }
  }
  return Tracking::kMinimal;
}

bool HasReturnAddressInRegister(const SymbolicFrame& frame) {
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    if (frame[static_cast<Register>(i)] == Value::ReturnAddress()) return true;
  }
  return false;
}

// Whether the return address is where a call leaves it, or in the register that `exit` returns to.
bool IsReturnAddressInPlace(const SymbolicFrame& frame, const Instruction& exit) {
  if (!cpu::kLinkRegister) return frame.Load(frame.sp()) == Value::ReturnAddress();
  return frame[exit.op == Op::kReturn ? exit.from.reg : *cpu::kLinkRegister] ==
         Value::ReturnAddress();
}

// Forgets all but the frame's links to its caller: the registers that hold the return address and
// the caller's registers, and `callers_sp`, which holds the caller's stack pointer.
SymbolicFrame WithOnlyLinks(SymbolicFrame frame, Register callers_sp, Value new_anchor) {
  for (size_t i = 0; i < cpu::kRegisterCount; ++i) {
    const auto reg = static_cast<Register>(i);
    if (reg != cpu::kStackPointer && reg != callers_sp && !frame[reg].is_needed_by_caller())
      frame.ForgetRegister(reg);
  }
  frame.ForgetStackPointer(new_anchor);
  frame.ForgetSlotsIf([](const SymbolicFrame::Slot&) { return true; });
  frame.OmitFramePointer();
  return frame;
}

// Works out a function's CFA from its returns and tail calls. The CFA is the stack pointer after
// the return, so it depends on how many arguments the function pops.
class ExitEvidence {
 public:
  ExitEvidence(Value assumed, bool is_stated) : assumed_(assumed), is_stated_(is_stated) {}

  void AddReturn(Value callers_sp) {
    const Value cfa = callers_sp.is_anchored() ? Value() : callers_sp;
    returned_to_ = returned_to_.value_or(cfa) == cfa ? cfa : Value();
  }
  // `sp` is the stack pointer at a tail call that has its return address in place. `callee` is null
  // if the target is not in this code.
  void AddTailCall(Value sp, const ExitEvidence* callee) {
    const Value callees_cfa = callee != nullptr ? callee->returned_to_.value_or(Value()) : Value();
    if (callees_cfa.is_from_origin() && sp.is_from_origin()) {
      AddReturn(sp.Plus(callees_cfa.offset));
    } else if (sp != kSpAtEntry) {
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

// Carries frames along the edges of the graph until none changes.
//
// The frame at an orphan block has to be guessed, and a wrong guess must not spoil what is certain.
// So blocks are solved one tree at a time, where a tree is all the unsolved blocks that one entry
// or one orphan leads to. A path into an earlier tree changes nothing there. It only tests the
// guess.
class Flow {
 public:
  Flow(const FlowGraph& graph, std::span<const Entry> entries, bool callees_pop_arguments)
      : frames(graph.blocks().size()),
        graph_(graph),
        states_(frames.size()),
        tracking_(TrackingNeededBy(graph)) {
    std::vector<EntryHeight> known;
    for (const Entry& entry : entries) {
      states_[Raw(entry.block)].function = static_cast<uint32_t>(functions_.size());
      states_[Raw(entry.block)].is_entry = true;
      functions_.emplace_back(CfaOf(entry.rule), entry.is_stated);
      const Value sp = FrameFor(entry.rule).sp();
      known.push_back({entry.block, sp.is_from_origin() ? std::optional(sp.offset) : std::nullopt});
    }
    heights_ = SolveHeights(graph, known, callees_pop_arguments);
    for (const Entry& entry : entries) GrowFromEntry(entry);
    for (const Block& block : graph.blocks()) {
      if (states_[Raw(graph.IndexOf(block))].tree == 0) GrowFromOrphan(graph.IndexOf(block));
      if (frames[Raw(graph.IndexOf(block))].at_start) NoteIfMayLeadToOrphan(block);
    }
    FindCfas();
  }

  std::vector<BlockFrame> frames;
  std::deque<SymbolicFrame> distinct;

 private:
  struct BlockState {
    uint32_t tree = 0;      // The tree that it belongs to, or 0 if none does yet.
    uint32_t function = 0;  // An index into `functions_`.
    bool is_entry = false;
    bool is_queued = false;
    bool has_only_links = false;  // See Merge.
    // If the return from its call has been deferred, the latest frame after that return.
    const SymbolicFrame* deferred_return = nullptr;
    // Its latest visit showed that the frame assumed for the tree's root must be wrong.
    bool contradicts_root = false;
    // The stack pointer after its return, or at its tail call, as of its latest visit.
    std::optional<Value> returns_to, tail_calls_at;
  };
  // A frame that an orphan may begin with.
  struct Candidate {  // NOLINT(bugprone-exception-escape): as for SymbolicFrame.
    SymbolicFrame frame;
    uint32_t function;
  };

  static constexpr uint32_t kNewFunction = UINT32_MAX;

  SymbolicFrame FrameFor(const UnwindRule& rule) const { return {rule, CfaOf(rule), tracking_}; }

  void GrowFromEntry(const Entry& entry) {
    const uint32_t function = states_[Raw(entry.block)].function;
    const Candidate from_rule{FrameFor(entry.rule), function};
    if (!first_entry_) first_entry_ = from_rule;
    if (Grow(entry.block, from_rule)) return;
    if (entry.is_stated || !Grow(entry.block, WithFramePointerBuilt(function))) MarkTreeUnsure();
  }

  Candidate WithFramePointerBuilt(uint32_t function) const {
    return {FrameFor(layouts::FramePointerBody()), function};
  }

  // Control may reach an orphan from an indirect jump whose targets are unknown, or from a call or
  // a trap that raises an exception.
  void NoteIfMayLeadToOrphan(const Block& block) {
    const Instruction& last = block.last();
    const bool is_dispatch = last.op == Op::kJump && !last.is_direct && block.targets.empty();
    if (!is_dispatch && last.op != Op::kCall && last.op != Op::kTrap) return;
    (is_dispatch ? dispatches_ : calls_).push_back(graph_.IndexOf(block));
  }

  Candidate CandidateAtEndOf(BlockIndex index) const {
    SymbolicFrame frame = *frames[Raw(index)].at_start;
    for (const Instruction& instruction : graph_[index].instructions)
      frame.Execute(instruction, AnchorAt(instruction));
    if (graph_[index].last().op == Op::kCall)
      frame.ReturnFromCall(heights_[Raw(index)].popped_by_call, AnchorAt(graph_[index].last()));
    return {frame, states_[Raw(index)].function};
  }

  // The frames that an orphan may start with, the likeliest first. It has the frame of a nearby
  // indirect jump, call or trap, or of the entry. Among those, the frame of the function's body is
  // the one that has saved the most and has no arguments pushed.
  std::vector<Candidate> CandidatesFor(BlockIndex orphan) const {
    constexpr size_t kNearby = 3;
    std::vector<Candidate> all;
    for (const std::vector<BlockIndex>* blocks : {&dispatches_, &calls_}) {
      const size_t first = all.size();
      for (size_t i = blocks->size(); i-- > 0 && all.size() < first + kNearby;)
        all.push_back(CandidateAtEndOf((*blocks)[i]));
      const auto is_better_guess = [](const Candidate& a, const Candidate& b) {
        return std::pair(a.frame.slots().size(), a.frame.sp().offset) >
               std::pair(b.frame.slots().size(), b.frame.sp().offset);
      };
      std::stable_sort(all.begin() + static_cast<ptrdiff_t>(first), all.end(), is_better_guess);
    }
    if (first_entry_) all.push_back(*first_entry_);
    // An indirect jump with no frame may just be a tail call, so such frames go last.
    std::ranges::stable_partition(all,
                                  [](const Candidate& it) { return it.frame.sp() != kSpAtEntry; });
    const std::optional<int32_t> height = heights_[Raw(orphan)].at_start;
    std::erase_if(all, [&](const Candidate& it) {
      return height && !it.frame.has_frame_pointer() && it.frame.sp() != Value::FromOrigin(*height);
    });
    if (all.size() > kNearby) all.erase(all.begin() + kNearby, all.end());
    for (Candidate& it : all) {
      if (it.frame.has_frame_pointer() && (!height || it.frame.sp() != Value::FromOrigin(*height)))
        it.frame.ForgetStackPointer(AnchorAtStartOf(graph_[orphan]));
    }
    if (!height) all.push_back(WithFramePointerBuilt(kNewFunction));
    // The orphan may also be a function that only other code calls.
    if (height == 0) all.push_back({FrameFor(layouts::AtEntry()), kNewFunction});
    return all;
  }

  void GrowFromOrphan(BlockIndex orphan) {
    tree_blocks_ = {orphan};
    for (const Candidate& candidate : CandidatesFor(orphan)) {
      if (Grow(orphan, candidate)) return;
    }
    MarkTreeUnsure();
  }

  // Leaves the last tree's blocks with no frames, and keeps later trees from taking them.
  void MarkTreeUnsure() {
    for (const BlockIndex block : tree_blocks_) states_[Raw(block)].tree = UINT32_MAX;
  }

  // Solves the tree at `root`, starting from the candidate's frame. If the code contradicts that
  // frame, this undoes its work and returns false.
  bool Grow(BlockIndex root, const Candidate& candidate) {
    ++tree_;
    function_ = std::min(candidate.function, static_cast<uint32_t>(functions_.size()));
    if (function_ == functions_.size())
      functions_.emplace_back(Value::FromOrigin(cpu::kBytesPushedByCall), false);
    root_ = root;
    tree_blocks_.clear();
    Arrive(root, candidate.frame, root);
    Sweep();
    while (!deferred_calls_.empty()) {
      const BlockIndex call = deferred_calls_.front();
      deferred_calls_.pop();
      ArriveAfterCall(call, *states_[Raw(call)].deferred_return);
      Sweep();
    }
    if (std::ranges::none_of(tree_blocks_, [this](BlockIndex block) {
          return states_[Raw(block)].contradicts_root;
        }))
      return true;
    for (const BlockIndex block : tree_blocks_) {
      frames[Raw(block)] = {};
      BlockState& state = states_[Raw(block)];
      state = {.function = state.function, .is_entry = state.is_entry};
    }
    return false;
  }

  // Visits the queued blocks until none is left. Each sweep goes in order of offset, so that most
  // paths to a join have arrived before it is visited.
  void Sweep() {
    while (!this_sweep_.empty() || !next_sweep_.empty()) {
      if (this_sweep_.empty()) std::swap(this_sweep_, next_sweep_);
      const BlockIndex block = this_sweep_.top();
      this_sweep_.pop();
      Visit(block);
    }
  }

  void Visit(BlockIndex index) {
    const Block& block = graph_[index];
    BlockState& state = states_[Raw(index)];
    state.is_queued = state.contradicts_root = false;
    SymbolicFrame frame = *frames[Raw(index)].at_start;
    for (const Instruction& instruction : block.instructions) {
      frame.Execute(instruction, AnchorAt(instruction));
      // Code that sets the stack pointer from the caller's frame pointer is leaving a frame that
      // was built before the root.
      state.contradicts_root |= frame.sp().base == Value::Incoming(cpu::kFramePointer).base;
    }
    if (block.last().op == Op::kCall) {
      if (!heights_[Raw(index)].call_returns || block.next == BlockIndex::kNone) return;
      state.contradicts_root |= CalleeBuildsFrame(frame, block.next);
      frame.ReturnFromCall(heights_[Raw(index)].popped_by_call, AnchorAt(block.last()));
      if (!DeferReturn(index, frame)) ArriveAfterCall(index, frame);
      return;
    }
    RecordExit(index, frame);
    for (const BlockIndex target : block.targets) Arrive(target, frame, index);
    if (block.next != BlockIndex::kNone) Arrive(block.next, frame, index);
  }

  // A call that never returns may be followed by unrelated code, which has the same stack pointer
  // but has saved other registers. So if jumps lead to that code too, the return waits until they
  // have been followed. Returns whether it has to wait.
  bool DeferReturn(BlockIndex call, const SymbolicFrame& after_return) {
    const BlockIndex next = graph_[call].next;
    const SymbolicFrame*& deferred = states_[Raw(call)].deferred_return;
    const bool must_wait =
        deferred == nullptr && graph_[next].is_target && frames[Raw(next)].at_start == nullptr;
    if (must_wait) deferred_calls_.push(call);
    if (must_wait || deferred != nullptr) deferred = Share(after_return);
    return must_wait;
  }

  // If the code after a call is known to have saved other registers, the call never returns.
  void ArriveAfterCall(BlockIndex call, const SymbolicFrame& after_return) {
    const BlockIndex next = graph_[call].next;
    const SymbolicFrame* known = frames[Raw(next)].at_start;
    const bool never_returns = graph_[next].is_target && known != nullptr &&
                               known->sp() == after_return.sp() &&
                               !std::ranges::equal(known->slots(), after_return.slots()) &&
                               !AreCompatible(*known, after_return);
    if (!never_returns) Arrive(next, after_return, call);
  }

  // If code that has no frame makes a call and then uses locals, the callee must be a shared
  // prologue.
  bool CalleeBuildsFrame(const SymbolicFrame& at_call, BlockIndex next) const {
    return at_call.sp() == kSpAtEntry && !states_[Raw(next)].is_entry &&
           std::ranges::any_of(graph_[next].instructions, [](const Instruction& in) {
             return in.accesses_below_frame_pointer;
           });
  }

  void RecordExit(BlockIndex index, const SymbolicFrame& frame) {
    const Block& block = graph_[index];
    const Instruction& last = block.last();
    BlockState& state = states_[Raw(index)];
    state.returns_to = state.tail_calls_at = std::nullopt;
    const Value sp = frame.sp();
    const bool is_in_place = IsReturnAddressInPlace(frame, last);
    if (last.op == Op::kReturn) {
      frames[Raw(index)].returns_elsewhere = !is_in_place;
      const bool was_pushed =
          block.instructions.size() > 1 && block.instructions.end()[-2].op == Op::kPush;
      state.contradicts_root |=
          !is_in_place && !was_pushed && sp.is_from_origin() && sp.offset != 0;
      // A shared prologue returns with a frame built, so its stack pointer says nothing about the
      // CFA.
      if (is_in_place && !frame.has_frame_pointer())
        state.returns_to = sp.Plus(cpu::kBytesPushedByCall + last.popped_bytes);
    } else if (last.op == Op::kJump && frame.Read(last.from) == Value::ReturnAddress()) {
      if (!frame.has_frame_pointer()) state.returns_to = sp;
    } else if (last.op == Op::kJump || last.op == Op::kBranch) {
      const bool leaves = block.targets.empty() || states_[Raw(block.targets[0])].is_entry;
      if (leaves && is_in_place) state.tail_calls_at = sp;
      // With no frame pointer and a stack of unknown size, this can only be a tail call that has
      // made room for more arguments, by copying the return address along with the others.
      frames[Raw(index)].returns_elsewhere =
          leaves && last.op == Op::kJump && sp.is_anchored() &&
          frame[cpu::kFramePointer] == Value::Incoming(cpu::kFramePointer) &&
          !BestRuleFor(frame, {});
    }
  }

  // Passes `frame` along the edge from block `from` to block `target`, and queues that if its frame
  // changes.
  void Arrive(BlockIndex target, const SymbolicFrame& frame, BlockIndex from) {
    BlockState& state = states_[Raw(target)];
    const SymbolicFrame*& known = frames[Raw(target)].at_start;
    if (state.is_entry && (target != root_ || known)) return;
    if (state.tree == 0) {
      state.tree = tree_;
      state.function = function_;
      tree_blocks_.push_back(target);
    } else if (state.tree != tree_) {
      if (known && graph_[from].last().op != Op::kCall && !AreCompatible(*known, frame))
        states_[Raw(from)].contradicts_root = true;
      return;
    }
    if (!Merge(target, frame) || std::exchange(state.is_queued, true)) return;
    (target > from ? this_sweep_ : next_sweep_).push(target);
  }

  // Whether the rule for the frame that a block is known to have is also right for one that arrives
  // there.
  static bool AreCompatible(const SymbolicFrame& known, const SymbolicFrame& arriving) {
    const std::optional<UnwindRule> rule = BestRuleFor(known, {});
    return !rule || RuleHolds(*rule, arriving);
  }

  // Joins `frame` into the frame at the start of a block. Returns whether that has changed.
  //
  // One kind of join needs care. A tail call loads its links to its caller into registers, and on
  // one path drops an arguments adaptor by loading the adaptor's links instead. To a SymbolicFrame
  // those are unknown values, so a plain meet would lose the return address. On both paths the same
  // registers hold the links, so such a block keeps the frame that says so, and ignores the other.
  bool Merge(BlockIndex index, const SymbolicFrame& frame) {
    const Block& block = graph_[index];
    const SymbolicFrame*& known = frames[Raw(index)].at_start;
    bool& has_only_links = states_[Raw(index)].has_only_links;
    if (tracking_ == Tracking::kEverything && block.is_target &&
        HasReturnAddressInRegister(frame)) {
      for (const Instruction& instruction : block.instructions) {
        const std::optional<Register> source = StackPointerSource(instruction);
        if (!source || !frame[*source].is_from_origin()) continue;
        if (!std::exchange(has_only_links, true)) known = nullptr;
        return Meet(known, WithOnlyLinks(frame, *source, AnchorAtStartOf(block)), block);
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
    if (!met.Meet(arriving, AnchorAtStartOf(block))) return false;
    known = Share(met);
    return true;
  }

  const SymbolicFrame* Share(const SymbolicFrame& frame) {
    if (distinct.empty() || distinct.back() != frame) distinct.push_back(frame);
    return &distinct.back();
  }

  void FindCfas() {
    for (size_t i = 0; i < frames.size(); ++i) {
      if (const auto& sp = states_[i].returns_to) functions_[states_[i].function].AddReturn(*sp);
    }
    // A function that ends only in tail calls gets its CFA from the functions that it jumps to.
    constexpr int kLongestTailCallChain = 4;
    for (int link = 0; link < kLongestTailCallChain && (link == 0 || functions_.size() > 1);
         ++link) {
      for (size_t i = 0; i < frames.size(); ++i) {
        const auto& sp = states_[i].tail_calls_at;
        if (!sp) continue;
        const std::span targets = graph_.blocks()[i].targets;
        functions_[states_[i].function].AddTailCall(
            *sp, targets.empty() ? nullptr : &functions_[states_[Raw(targets[0])].function]);
      }
    }
    for (size_t i = 0; i < frames.size(); ++i) {
      if (!frames[i].at_start) continue;
      frames[i].cfa = functions_[states_[i].function].Cfa();
      frames[i].popped_by_call = heights_[i].popped_by_call;
    }
  }

  using LowestFirst = std::priority_queue<BlockIndex, std::vector<BlockIndex>, std::greater<>>;

  const FlowGraph& graph_;
  std::vector<BlockState> states_;
  const Tracking tracking_;
  std::vector<BlockHeight> heights_;
  std::vector<ExitEvidence> functions_;
  std::optional<Candidate> first_entry_;
  std::vector<BlockIndex> dispatches_, calls_;

  // The tree that is being grown.
  uint32_t tree_ = 0;
  uint32_t function_ = 0;
  BlockIndex root_ = BlockIndex::kNone;
  std::vector<BlockIndex> tree_blocks_;
  LowestFirst this_sweep_, next_sweep_;
  std::queue<BlockIndex> deferred_calls_;
};

}  // namespace

Frames FollowFrames(const FlowGraph& graph, std::span<const Entry> entries,
                    bool callees_pop_arguments) {
  Flow flow(graph, entries, callees_pop_arguments);
  return {std::move(flow.frames), std::move(flow.distinct)};
}

}  // namespace vmp::infer
