// The one loop that turns a thread's registers and memory into frames.
#pragma once

#include <memory>
#include <optional>

#include "codemap/internal/registry.h"
#include "vm_profiler/walk/look_ahead.h"
#include "vm_profiler/walk/plain_step.h"
#include "vm_profiler/walk/step.h"
#include "vm_profiler/walk/tracing_code.h"
#include "vm_profiler/walk/walk_state.h"

namespace vmp::internal {

// The code map as it is now. Async-signal-safe, and needs a pin.
struct CurrentCode {
  static constexpr bool kUsesCache = true;

  [[gnu::always_inline]] void Find(Address address, CodeFacts& facts) const {
    registry.FindFacts(address, facts);
  }
  bool ReadRule(Address address, LooseRule& out) const { return registry.ReadRule(address, out); }

  const Registry& registry;
};

// Callers' rules seldom need any register but the stack and frame pointers, so a walk first tries
// to do without the others.
enum class Recovers : uint8_t { kWhatIsCheap, kEveryRegister };

// Moves a WalkState towards the root, adding frames as it goes. `Memory` is one of those in
// memory.h, and `Code` is CurrentCode or has the same members. Async-signal-safe if they are.
template <typename Memory, typename Code>
class Walker {
 public:
  // With no `room_for_rule`, a rule that has to be read takes up stack, but only then.
  Walker(Memory& memory, Code code, WalkState& state, std::span<Frame> frames, Recovers recovers,
         AtNewCode at_new_code, RoomForRule* room_for_rule = nullptr)
      : memory_(memory),
        code_(code),
        recovers_(recovers),
        at_new_code_(at_new_code),
        state_(state),
        room_for_rule_(room_for_rule),
        out_(frames, state.carry) {}

  // Gives nothing if a register that it did not recover might have taken it further.
  std::optional<WalkResult> Run() {
    std::optional<WalkEnd> end;
    if (!state_.is_on_known_stack) end = WalkEnd::kUnknownStack;
    if (!stack().walkable()) end = WalkEnd::kNotWalkable;
    if (end)
      out_.AddMachineFrame(FindCode(), frame().pc(), frame().sp(), state_.kind, Provenance::kNone);

    while (!end && !out_.overflowed()) {
      if constexpr (Code::kUsesCache) {
        if (recovers_ == Recovers::kWhatIsCheap) AddPlainFrames();
      }
      if (Abi::kRootReturnsToZero && HasLeftRoot()) {
        end = LeaveRoot();
        continue;
      }
      const CodeFacts code = FindCode();
      if (code.is_pending && at_new_code_ == AtNewCode::kGoOn) {
        WithRuleRead([&] { end = AddFrameAndLeaveIt(code); });
      } else {
        end = AddFrameAndLeaveIt(code);
      }
      if (dropped_registers_ && needs_every_register_) return std::nullopt;
      if (!stack().walkable()) end = WalkEnd::kNotWalkable;
    }
    if (end == WalkEnd::kRoot) end = state_.end_at_root;
    if (memory_.ran_out() && end != WalkEnd::kRoot && end != WalkEnd::kNotWalkable)
      end = WalkEnd::kCopyEnded;
    return out_.Finish(end.value_or(WalkEnd::kTooDeep));
  }

  bool is_suspended() const { return is_suspended_; }
  bool met_pending_rule() const { return met_pending_rule_; }

 private:
  using Outcome = StepResult::Outcome;
  // Each function that returns this either moves on to the next frame, or says why the walk ends.
  using EndOrGoOn = std::optional<WalkEnd>;
  // Where a step has led.
  enum class Direction : uint8_t { kUp, kOffSignalStack, kToResumer, kRoot, kNowhere };

  Registers& frame() const { return state_.frame; }
  StackCursor& stack() const { return state_.stack; }

  // Most of a walk's time is spent here. Not inlined, so that all that it uses stays in registers.
  [[gnu::noinline]] static Frame* FillWhilePlain(const Registry& registry, Memory& memory,
                                                 Address limit, PlainFrame& caller, Frame* next,
                                                 const Frame* end) {
    const LookupCache::View cache = registry.cache();
    PlainFrame frame{caller.pc, caller.sp, caller.fp};
    for (CodeFacts code; next != end; ++next) {
      if (!cache.Find(frame.pc - 1, code) || code.replaces_interpreted_frame) break;
      FrameWriter::Fill(*next, code.location, frame.pc, frame.sp, Frame::Kind::kCaller,
                        code.rule.provenance());
      if (!StepPlain(code.rule, memory, limit, frame)) break;
    }
    caller.pc = frame.pc;
    caller.sp = frame.sp;
    caller.fp = frame.fp;
    return next;
  }

  // Returns the end of the stretch above `sp` that has been looked ahead at.
  Address LookAheadIfDue(Address sp, Address limit) {
    const uint32_t left = Raw(looked_ahead_to_) - Raw(MarkOf(sp));
    if (left > 0 && left <= kLongestLookAhead) return sp + left;
    const Address end = LookAhead(memory_, code_.registry.cache(), sp, limit);
    looked_ahead_to_ = MarkOf(end);
    return end;
  }

  // A short cut that does what AddFrameAndLeaveIt would, for as long as each frame is in the cache
  // and StepPlain can leave it.
  [[gnu::noinline]] void AddPlainFrames() {
    if (state_.kind != Frame::Kind::kCaller || !frame().Get(cpu::kStackPointer)) return;
    PlainFrame plain{frame().pc(), frame().sp(),
                     frame().Get(cpu::kFramePointer).value_or(Address())};
    const Address limit = stack().EndOfInnerFrames(plain.sp);
    while (!out_.overflowed() && !LacksRecordsInCopy()) {
      const auto [next, end] = out_.room();
      const Address stop = std::min({limit, LookAheadIfDue(plain.sp, limit), stack().NextRecord()});
      out_.FilledUpTo(FillWhilePlain(code_.registry, memory_, stop, plain, next, end));
      // That loop stops at a frame with interpreted ones in it, one that needs the writer's care,
      // or one that reaches past what was looked ahead at.
      const Address pc = plain.pc;
      const Address sp = plain.sp;
      CodeFacts code;
      if (!code_.registry.cache().Find(pc - 1, code) ||
          !StepPlain(code.rule, memory_, limit, plain))
        break;
      AddRecords(sp, plain.sp, plain.pc);
      if (LacksRecordsInCopy()) break;
      out_.AddMachineFrame(code, pc, sp, Frame::Kind::kCaller, code.rule.provenance());
    }
    if (plain.sp == frame().sp()) return;
    frame().ForgetAll();
    frame().set_pc(plain.pc);
    frame().Set(cpu::kStackPointer, plain.sp);
    if (plain.fp != Address()) frame().Set(cpu::kFramePointer, plain.fp);
    dropped_registers_ = true;
  }

  // Neither a tracer nor whoever finishes a suspended walk can start over, and their rules may need
  // any register.
  [[gnu::always_inline]] bool StopsBefore(const CodeFacts& code, bool is_traced) {
    if (at_new_code_ == AtNewCode::kSuspend && !out_.overflowed() && !code.rule.exists()) {
      is_suspended_ = true;
      met_pending_rule_ = code.is_pending;
    } else if (!is_traced || !dropped_registers_) {
      return false;
    }
    needs_every_register_ = true;
    return true;
  }

  // Both this and the reading of a pending rule need much of a signal stack. So Run calls one and
  // then the other, and neither is inlined.
  [[gnu::noinline]] EndOrGoOn AddFrameAndLeaveIt(const CodeFacts& code) {
    const bool is_traced = NeedsTracing(code);
    if (StopsBefore(code, is_traced)) return WalkEnd::kUnknownCode;

    const Address sp = frame().sp();
    const Address pc = frame().pc();
    const bool is_interrupted = state_.kind == Frame::Kind::kInterrupted;
    const StackMemory<Memory> memory = stack().MemoryFor(memory_, sp, is_interrupted);
    const StepResult step = is_traced ? StepByTracing(memory) : StepByRule(code, memory);
    const Direction direction = Classify(step.outcome, sp, is_interrupted || is_traced);
    const bool lacks_slots = step.has_slots && !step.bytecode;
    needs_every_register_ = lacks_slots || (direction == Direction::kNowhere && step.had_rule());

    // Interpreted frames are callees of the machine frame that runs them.
    if (direction != Direction::kNowhere) AddRecordsOfFrameLeft(sp, direction == Direction::kUp);
    if (step.bytecode) AddSlotFrame(*step.bytecode);
    // A frame whose script frames may be missing would seem to call the wrong function. Only the
    // leaf is kept all the same, so that a walk is never empty.
    const bool ran_out = step.had_rule() && direction == Direction::kNowhere && memory_.ran_out();
    const bool lacks_script_frames = LacksRecordsInCopy() || (lacks_slots && memory_.ran_out()) ||
                                     (ran_out && stack().interpreted_frames.get() != nullptr);
    if (!lacks_script_frames || (is_interrupted && out_.empty()))
      out_.AddMachineFrame(code, pc, sp, state_.kind, step.provenance);
    if (lacks_script_frames || ran_out) return WalkEnd::kCopyEnded;
    if (is_traced && step.provenance == Provenance::kGuessed) out_.MarkGuess();
    state_.kind = step.outcome == Outcome::kInterruptedCaller ? Frame::Kind::kInterrupted
                                                              : Frame::Kind::kCaller;

    switch (direction) {
      case Direction::kUp:
        return std::nullopt;
      case Direction::kOffSignalStack:
        return stack().Locate(memory_, frame().sp()) ? EndOrGoOn() : WalkEnd::kUnknownStack;
      case Direction::kToResumer:
        EnterResumer();
        return std::nullopt;
      case Direction::kRoot:
        return LeaveRoot();
      case Direction::kNowhere:
        break;
    }
    return step.had_rule() ? Recover(sp, is_interrupted, WalkEnd::kBadRule, nullptr)
                           : Recover(sp, is_interrupted, WalkEnd::kUnknownCode, &memory);
  }

  // Calls `use` with `read_rule_` set to the current frame's rule, pending or not.
  void WithRuleRead(const auto& use) {
    if (room_for_rule_ == nullptr) return WithRuleOnStack(use);
    ReadRule(*room_for_rule_);
    use();
  }

  [[gnu::noinline]] void WithRuleOnStack(const auto& use) {
    RoomForRule room;
    ReadRule(room);
    use();
    read_rule_ = nullptr;
  }

  [[gnu::noinline]] void ReadRule(RoomForRule& room) {
    LooseRule* rule = std::construct_at(&room.read);
    read_rule_ = code_.ReadRule(LookupAddress(), *rule) ? rule : nullptr;
  }

  [[gnu::always_inline]] StepResult StepByRule(const CodeFacts& code,
                                               const StackMemory<Memory>& memory) {
    if (!code.is_pending) return Step(code.rule, memory, frame());
    if (read_rule_ == nullptr) return {};
    return StepUnpacked(read_rule_->rule, read_rule_->expressions, memory, frame());
  }

  RuleFinder* finder() const {
    if constexpr (HasFinder<Code>) return code_.finder;
    return nullptr;
  }

  bool NeedsTracing(const CodeFacts& code) const {
    return finder() != nullptr && (code.is_pending ? read_rule_ == nullptr : !code.rule.exists());
  }

  StepResult StepByTracing(const StackMemory<Memory>& memory) {
    if constexpr (HasFinder<Code>) {
      WalkersProbe probe(memory_, code_, stack(), frame(),
                         state_.kind == Frame::Kind::kInterrupted);
      if (const UnwindRule* rule = finder()->FindRule(probe))
        return StepUnpacked(*rule, {}, memory, frame());
    }
    return {};
  }

  // A rule is believed only if the step from the frame at `sp` has made progress.
  Direction Classify(Outcome outcome, Address sp, bool may_be_empty) const {
    if (outcome == Outcome::kOutermost) return Direction::kRoot;
    if (outcome == Outcome::kFailed) return Direction::kNowhere;
    const Address caller_sp = frame().sp();
    if (sp <= caller_sp && caller_sp <= stack().bounds().end()) {
      if (stack().IsOutermost(sp, caller_sp)) return Direction::kRoot;
      // A frame takes up no stack if its return address is in a register. Of a caller, only a
      // tracer is trusted to say so.
      return sp < caller_sp || may_be_empty ? Direction::kUp : Direction::kNowhere;
    }
    if (stack().on_signal_stack() && outcome == Outcome::kInterruptedCaller)
      return Direction::kOffSignalStack;
    return stack().resumer_bounds().Contains(caller_sp) ? Direction::kToResumer
                                                        : Direction::kNowhere;
  }

  // A wrong rule may read a zero anywhere, so one counts only where a stack's first frame can be.
  bool HasLeftRoot() const {
    return state_.kind == Frame::Kind::kCaller && frame().pc() == Address() &&
           stack().bounds().end() - frame().sp() <= kSmallestPageSize;
  }

  // A coroutine's root leads on to the function that resumed it.
  [[gnu::noinline]] EndOrGoOn LeaveRoot() {
    if (!stack().has_resumer()) {
      NoteLostRecords();
      return WalkEnd::kRoot;
    }
    EnterResumer();
    const std::optional<ExitFrameValue> resumed_from = NextExitFrameAbove(stack().bounds().start);
    if (!resumed_from) return WalkEnd::kUnknownStack;
    ContinueFrom(*resumed_from);
    return std::nullopt;
  }

  // Goes on after the frame at `sp` could not be left. An exit frame is certain, so it comes before
  // a guess. A guess is tried only if `guess_from` is given.
  [[gnu::noinline]] EndOrGoOn Recover(Address sp, bool is_interrupted, WalkEnd failure,
                                      const StackMemory<Memory>* guess_from) {
    // With a link register, the frame may be empty, and its caller's stack pointer the same.
    std::optional<ExitFrameValue> exit =
        NextExitFrameAbove(is_interrupted && cpu::kLinkRegister ? sp - 1 : sp);
    needs_every_register_ = needs_every_register_ || !frame().Get(cpu::kFramePointer);
    if (!exit && guess_from != nullptr && Guess(*guess_from)) {
      out_.MarkGuess();
      AddRecords(sp, frame().sp(), Address(), Frame::Link::kGuessed);
      return std::nullopt;
    }
    out_.Break(Frame::Link::kGap);
    AddRecords(sp, exit ? exit->stack_pointer : stack().bounds().end(), Address(),
               Frame::Link::kGap);
    if (!exit && stack().has_resumer()) {
      EnterResumer();
      exit = NextExitFrameAbove(stack().bounds().start);
    }
    if (!exit) return failure;
    ContinueFrom(*exit);
    return std::nullopt;
  }

  // A guess is kept only if it lands on the stack, and leads to known code or to a call.
  bool Guess(const StackMemory<Memory>& memory) {
    if (!StepByFramePointer(memory, frame())) return false;
    if (cpu::kLinkRegister) CorrectGuess();
    if (!stack().bounds().Contains(frame().sp())) return false;
    return frame().sp() <= end_of_good_guesses_ || IsInRegion(frame().pc() - 1) ||
           (finder() != nullptr && finder()->FollowsACall(frame().pc())) ||
           LookAheadForKnownCode(memory);
  }

  bool IsInRegion(Address address) const {
    CodeFacts code;
    code_.Find(address, code);
    return !code.is_bytecode && code.location.region != RegionId::kNone;
  }

  // Follows frame pointers through any number of unknown frames.
  bool LookAheadForKnownCode(const StackMemory<Memory>& memory) {
    Address lowest = frame().sp();
    for (Address next = frame().Get(cpu::kFramePointer).value_or(Address()); next >= lowest;) {
      const std::optional<FrameRecord> record = ReadFrameRecord(memory, next);
      if (!record) break;
      if (IsInRegion(record->return_address - 1)) {
        end_of_good_guesses_ = next;
        return true;
      }
      lowest = std::exchange(next, record->callers_frame_pointer) + sizeof(FrameRecord);
    }
    return false;
  }

  void CorrectGuess() {
    WithRuleRead([this] {
      if (read_rule_ != nullptr) CorrectGuessedStackPointer(read_rule_->rule, frame());
    });
  }

  std::optional<ExitFrameValue> NextExitFrameAbove(Address sp) {
    while (const ExitFrameValue* next = stack().exit_frames.get()) {
      const ExitFrameValue exit = *next;
      if (!stack().bounds().Contains(exit.stack_pointer)) break;
      stack().exit_frames.Next(memory_);
      if (exit.stack_pointer > sp) return exit;
    }
    return std::nullopt;
  }

  void ContinueFrom(const ExitFrameValue& exit) {
    frame().ForgetAll();
    frame().set_pc(exit.return_address);
    frame().Set(cpu::kStackPointer, exit.stack_pointer);
    frame().Set(cpu::kFramePointer, exit.frame_pointer);
  }

  [[gnu::noinline]] void EnterResumer() {
    NoteLostRecords();
    stack().EnterResumer(memory_);
  }

  using RecordState = RecordCursor<InterpretedFrameValue>::State;

  // Call this on leaving a stack, by when its whole side list should have been used.
  void NoteLostRecords() {
    if (stack().interpreted_frames.state() != RecordState::kAtEnd)
      state_.end_at_root = WalkEnd::kBadRecord;
  }

  bool LacksRecordsInCopy() const {
    return memory_.ran_out() && stack().interpreted_frames.state() == RecordState::kUnreadable;
  }

  // Adds the side list's records that belong from `low` up to `high`. If that is a single machine
  // frame, `return_address` is its own, and otherwise it is zero.
  [[gnu::always_inline]] void AddRecords(Address low, Address high, Address return_address,
                                         Frame::Link link_after_each = Frame::Link::kExact) {
    auto& records = stack().interpreted_frames;
    for (; records.get() != nullptr && !out_.overflowed(); records.Next(memory_)) {
      const InterpretedFrameValue& record = *records.get();
      if (record.stack_address >= high || !stack().bounds().Contains(record.stack_address)) break;
      const bool is_frame_gone =
          record.stack_address < low || (return_address != Address() && record.has_frame_check() &&
                                         !record.was_pushed_by_frame_returning_to(return_address));
      if (is_frame_gone) {
        SkipRecordWithoutFrame(high);
        continue;
      }
      out_.AddRecord(FindBytecode(record.position), record.position,
                     record.replaces_compiled_frame());
      if (link_after_each != Frame::Link::kExact) out_.Break(link_after_each);
    }
  }

  [[gnu::always_inline]] void AddRecordsOfFrameLeft(Address sp, bool is_caller_on_same_stack) {
    AddRecords(sp, is_caller_on_same_stack ? frame().sp() : stack().bounds().end(),
               is_caller_on_same_stack ? frame().pc() : Address());
  }

  // A record that lay in the frame which is gone was abandoned with it, as by longjmp, and the
  // stack is right without it. Any other was pushed by a helper for an activation that may still
  // run.
  [[gnu::noinline]] void SkipRecordWithoutFrame(Address end_of_frame) {
    const auto& records = stack().interpreted_frames;
    const bool was_abandoned =
        stack().bounds().Contains(records.address()) && records.address() < end_of_frame;
    if (!was_abandoned && records.get()->has_frame_check())
      state_.end_at_root = WalkEnd::kBadRecord;
  }

  void AddSlotFrame(Address position) {
    const CodeLocation location = FindBytecode(position);
    if (location.region != RegionId::kNone) out_.AddInterpretedFrame(location, position);
  }

  // A return address may already belong to the next function, so a caller is looked up in its call.
  Address LookupAddress() const {
    return frame().pc() - (state_.kind == Frame::Kind::kCaller ? 1 : 0);
  }

  [[gnu::always_inline]] CodeFacts FindCode() const {
    CodeFacts code;
    code_.Find(LookupAddress(), code);
    if (code.is_bytecode) code = {};
    return code;
  }

  [[gnu::always_inline]] CodeLocation FindBytecode(Address position) {
    CodeFacts code;
    code_.Find(position, code);
    if (code.is_bytecode) return code.location;
    if (code.location.region != RegionId::kNone) CheckTierAt(position);
    return {};
  }

  // A region that a VM has added with no rules, and that an interpreter is running, is bytecode.
  [[gnu::noinline]] void CheckTierAt(Address position) {
    const RegionRecord* region = code_.registry.Find(position).region;
    if (region != nullptr && region->layer == Layer::kRegion && region->rules == nullptr &&
        region->pending == nullptr && region->tier != Tier::kInterpreted)
      state_.end_at_root = WalkEnd::kWrongTier;
  }

  Memory& memory_;
  Code code_;
  Recovers recovers_;
  AtNewCode at_new_code_;
  // These five share a word with the two above, since a walk has no signal stack to spare.
  bool dropped_registers_ : 1 = false;
  bool needs_every_register_ : 1 = false;  // As far as the last step could tell.
  bool is_suspended_ : 1 = false;
  bool met_pending_rule_ : 1 = false;  // It is why the walk is suspended.
  StackMark looked_ahead_to_{};
  WalkState& state_;
  RoomForRule* room_for_rule_;
  const LooseRule* read_rule_ = nullptr;  // Null if the last read found no rule.
  FrameWriter out_;
  Address end_of_good_guesses_;  // The frame pointers below it are known to lead to a region.
};

// Walks to the end with the cheap registers, and again with all of them if that fails. `start`
// returns the state to begin from. It is inlined to save a frame of signal stack.
template <typename Memory, typename Code>
[[gnu::always_inline]] inline WalkResult RunWalk(Memory& memory, Code code, const auto& start,
                                                 std::span<Frame> frames) {
  for (auto recovers = Recovers::kWhatIsCheap;; recovers = Recovers::kEveryRegister) {
    WalkState state = start();
    Walker walker(memory, code, state, frames, recovers, AtNewCode::kGoOn);
    if (const std::optional<WalkResult> result = walker.Run()) return *result;
  }
}

}  // namespace vmp::internal
