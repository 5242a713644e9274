#include "vm_profiler/walk.h"

#include "codemap/internal/registry.h"
#include "vm_profiler/walk/frame_writer.h"
#include "vm_profiler/walk/plain_step.h"
#include "vm_profiler/walk/stack_cursor.h"
#include "vm_profiler/walk/step.h"

namespace vmp {
namespace internal {
namespace {

using Outcome = StepResult::Outcome;

// Most of a walk's time is spent here. Not inlined, so that all that it uses stays in registers.
[[gnu::noinline]] Frame* FillWhilePlain(const Registry& registry, Address limit, PlainFrame& caller,
                                        Frame* next, const Frame* end) {
  const LookupCache::View cache = registry.cache();
  PlainFrame frame{caller.pc, caller.sp, caller.fp};
  for (CodeFacts code; next != end; ++next) {
    if (!cache.Find(frame.pc - 1, code) || code.replaces_interpreted_frame) break;
    FrameWriter::Fill(*next, code.location, frame.pc, Frame::Kind::kCaller);
    if (!StepPlain(code.rule, limit, frame)) break;
  }
  caller.pc = frame.pc;
  caller.sp = frame.sp;
  caller.fp = frame.fp;
  return next;
}

// Callers' rules seldom need any register but the stack and frame pointers, so a walk first tries
// to do without the others.
enum class Recovers : uint8_t { kWhatIsCheap, kEveryRegister };

class Walker {
 public:
  Walker(const Registry& code, const Context& context, const ThreadStacks& stacks,
         std::span<Frame> frames, Recovers recovers)
      : code_(code),
        recovers_(recovers),
        stack_(stacks, context.signal_stack),
        out_(frames),
        frame_(context.registers) {}

  // None if a register that it did not recover might have taken it further.
  std::optional<WalkResult> Run() {
    std::optional<WalkEnd> end;
    if (!stack_.Locate(frame_.sp())) end = WalkEnd::kUnknownStack;
    if (!stack_.walkable()) end = WalkEnd::kNotWalkable;
    if (end) out_.AddMachineFrame(FindCode(), frame_.pc(), kind_);

    while (!end && !out_.overflowed()) {
      if (recovers_ == Recovers::kWhatIsCheap) AddPlainFrames();
      end = AddFrameAndLeaveIt();
      if (dropped_registers_ && lacked_a_value_) return std::nullopt;
      if (!stack_.walkable()) end = WalkEnd::kNotWalkable;
    }
    if (end == WalkEnd::kRoot && lost_records_) end = WalkEnd::kBadRecord;
    return out_.Finish(end.value_or(WalkEnd::kTooDeep));
  }

 private:
  // Each function that returns this either moves `frame_` on, or says why the walk ends.
  using EndOrGoOn = std::optional<WalkEnd>;

  // A short cut: AddFrameAndLeaveIt, for as long as each frame is in the cache and StepPlain can
  // leave it.
  void AddPlainFrames() {
    if (kind_ != Frame::Kind::kCaller || !frame_.Get(cpu::kStackPointer)) return;
    PlainFrame frame{frame_.pc(), frame_.sp(), frame_.Get(cpu::kFramePointer).value_or(Address())};
    const Address limit = stack_.EndOfInnerFrames(frame.sp);
    while (!out_.overflowed()) {
      const auto [next, end] = out_.room();
      out_.FilledUpTo(
          FillWhilePlain(code_, std::min(limit, stack_.NextRecord()), frame, next, end));
      // That leaves a frame with interpreted ones in it, or one that needs the writer's care.
      const Address pc = frame.pc;
      const Address sp = frame.sp;
      CodeFacts code;
      if (!code_.cache().Find(pc - 1, code) || !StepPlain(code.rule, limit, frame)) break;
      AddRecords(sp, frame.sp);
      out_.AddMachineFrame(code, pc, Frame::Kind::kCaller);
    }
    if (frame.sp == frame_.sp()) return;
    frame_.ForgetAll();
    frame_.set_pc(frame.pc);
    frame_.Set(cpu::kStackPointer, frame.sp);
    if (frame.fp != Address()) frame_.Set(cpu::kFramePointer, frame.fp);
    dropped_registers_ = true;
  }

  EndOrGoOn AddFrameAndLeaveIt() {
    const CodeFacts code = FindCode();
    const Address sp = frame_.sp();
    const Address pc = frame_.pc();
    const bool is_interrupted = kind_ == Frame::Kind::kInterrupted;
    const StackMemory memory = stack_.MemoryFor(sp, is_interrupted);
    const StepResult step = Step(code.rule, memory, frame_);
    const Way way = Classify(step.outcome, sp);
    lacked_a_value_ =
        (way == Way::kNowhere && code.rule.exists()) || (step.has_slots && !step.bytecode);

    // Interpreted frames are callees of the machine frame that runs them.
    if (way != Way::kNowhere) AddRecords(sp, way == Way::kUp ? frame_.sp() : stack_.bounds().end());
    if (step.bytecode) AddSlotFrame(*step.bytecode);
    out_.AddMachineFrame(code, pc, kind_);
    kind_ = step.outcome == Outcome::kInterruptedCaller ? Frame::Kind::kInterrupted
                                                        : Frame::Kind::kCaller;
    switch (way) {
      case Way::kUp:
        return std::nullopt;
      case Way::kOffSignalStack:
        return stack_.Locate(frame_.sp()) ? EndOrGoOn() : WalkEnd::kUnknownStack;
      case Way::kToResumer:
        EnterResumer();
        return std::nullopt;
      case Way::kRoot:
        return LeaveRoot();
      case Way::kNowhere:
        break;
    }
    // With a link register, the frame may be empty, and its caller's stack pointer the same.
    const ExitFrame* exit = NextExitFrameAbove(is_interrupted && cpu::kLinkRegister ? sp - 1 : sp);
    return code.rule.exists() ? Recover(sp, exit, WalkEnd::kBadRule, nullptr)
                              : Recover(sp, exit, WalkEnd::kUnknownCode, &memory);
  }

  // Where a step from the frame at `sp` has led. A rule is believed only if it makes progress.
  enum class Way : uint8_t { kUp, kOffSignalStack, kToResumer, kRoot, kNowhere };

  Way Classify(Outcome outcome, Address sp) const {
    if (outcome == Outcome::kOutermost) return Way::kRoot;
    if (outcome == Outcome::kFailed) return Way::kNowhere;
    const Address caller_sp = frame_.sp();
    if (sp <= caller_sp && caller_sp <= stack_.bounds().end()) {
      if (stack_.IsOutermost(sp, caller_sp)) return Way::kRoot;
      // Only an interrupted frame can take up no stack, with its return address in a register.
      return sp < caller_sp || kind_ == Frame::Kind::kInterrupted ? Way::kUp : Way::kNowhere;
    }
    if (stack_.on_signal_stack() && outcome == Outcome::kInterruptedCaller) {
      return Way::kOffSignalStack;
    }
    const Stack* resumer = stack_.resumer();
    return resumer != nullptr && resumer->bounds.Contains(caller_sp) ? Way::kToResumer
                                                                     : Way::kNowhere;
  }

  EndOrGoOn LeaveRoot() {
    if (stack_.resumer() == nullptr) {
      NoteLostRecords();
      return WalkEnd::kRoot;
    }
    EnterResumer();
    const ExitFrame* resumed_from = NextExitFrameAbove(stack_.bounds().start);
    if (resumed_from == nullptr) return WalkEnd::kUnknownStack;
    ContinueFrom(*resumed_from);
    return std::nullopt;
  }

  // The frame at `sp` could not be left. What the VM published is certain, so it comes before a
  // guess, which is tried only if `guess_from` is given.
  EndOrGoOn Recover(Address sp, const ExitFrame* exit, WalkEnd failure,
                    const StackMemory* guess_from) {
    lacked_a_value_ = lacked_a_value_ || !frame_.Get(cpu::kFramePointer);
    if (exit == nullptr && guess_from != nullptr && Guess(*guess_from)) {
      out_.Break(Frame::Link::kGuessed);
      AddRecords(sp, frame_.sp(), Frame::Link::kGuessed);
      return std::nullopt;
    }
    out_.Break(Frame::Link::kGap);
    AddRecords(sp, exit != nullptr ? exit->stack_pointer : stack_.bounds().end(),
               Frame::Link::kGap);
    if (exit == nullptr && stack_.resumer() != nullptr) {
      EnterResumer();
      exit = NextExitFrameAbove(stack_.bounds().start);
    }
    if (exit == nullptr) return failure;
    ContinueFrom(*exit);
    return std::nullopt;
  }

  bool Guess(const StackMemory& memory) {
    if (!StepByFramePointer(memory, frame_)) return false;
    const CodeFacts caller = FindCode();
    MendStackPointer(caller.rule, frame_);
    return stack_.bounds().Contains(frame_.sp()) && caller.location.region != RegionId::kNone;
  }

  const ExitFrame* NextExitFrameAbove(Address sp) {
    while (const ExitFrame* exit = stack_.exit_frames.get()) {
      if (!stack_.bounds().Contains(exit->stack_pointer)) break;
      stack_.exit_frames.Next();
      if (exit->stack_pointer > sp) return exit;
    }
    return nullptr;
  }

  void ContinueFrom(const ExitFrame& exit) {
    frame_ = Registers();
    frame_.set_pc(exit.return_address);
    frame_.Set(cpu::kStackPointer, exit.stack_pointer);
    frame_.Set(cpu::kFramePointer, exit.frame_pointer);
  }

  void EnterResumer() {
    NoteLostRecords();
    stack_.Enter(*stack_.resumer());
  }

  void NoteLostRecords() {
    const auto& records = stack_.interpreted_frames;
    lost_records_ = lost_records_ || records.broken() || records.get() != nullptr;
  }

  // Adds the side list's records that belong from `low` up to `high`. Lower ones are left over
  // from frames that are gone.
  void AddRecords(Address low, Address high, Frame::Link link_after_each = Frame::Link::kExact) {
    auto& records = stack_.interpreted_frames;
    for (; records.get() != nullptr && !out_.overflowed(); records.Next()) {
      const InterpretedFrame& record = *records.get();
      if (record.stack_address >= high || !stack_.bounds().Contains(record.stack_address)) break;
      if (record.stack_address < low) continue;
      const Address position = record.position.load(std::memory_order_relaxed);
      out_.AddRecord(FindBytecode(position), position, record.replaces_compiled_frame);
      if (link_after_each != Frame::Link::kExact) out_.Break(link_after_each);
    }
  }

  void AddSlotFrame(Address position) {
    const CodeLocation location = FindBytecode(position);
    if (location.region != RegionId::kNone) out_.AddInterpretedFrame(location, position);
  }

  // A return address may already belong to the next function, so a caller is looked up in its call.
  CodeFacts FindCode() const {
    CodeFacts code;
    code_.FindFacts(frame_.pc() - (kind_ == Frame::Kind::kCaller ? 1 : 0), code);
    if (code.is_bytecode) code = {};
    return code;
  }

  CodeLocation FindBytecode(Address position) const {
    CodeFacts code;
    code_.FindFacts(position, code);
    return code.is_bytecode ? code.location : CodeLocation();
  }

  const Registry& code_;
  Recovers recovers_;
  StackCursor stack_;
  FrameWriter out_;
  Registers frame_;
  Frame::Kind kind_ = Frame::Kind::kInterrupted;
  bool lost_records_ = false;
  bool dropped_registers_ = false;
  bool lacked_a_value_ = false;  // In the last step.
};

}  // namespace
}  // namespace internal

WalkResult Walk(const CodeMap::Reader& code, const Context& context, const ThreadStacks& stacks,
                std::span<Frame> frames) {
  const internal::Registry& registry = internal::CodeMapAccess::Of(code);
  for (auto recovers = internal::Recovers::kWhatIsCheap;;
       recovers = internal::Recovers::kEveryRegister) {
    if (const auto result = internal::Walker(registry, context, stacks, frames, recovers).Run())
      return *result;
  }
}

std::string_view ToString(WalkEnd end) {
  switch (end) {
    case WalkEnd::kRoot:
      return "root";
    case WalkEnd::kTooDeep:
      return "too deep";
    case WalkEnd::kUnknownCode:
      return "unknown code";
    case WalkEnd::kBadRule:
      return "bad rule";
    case WalkEnd::kUnknownStack:
      return "unknown stack";
    case WalkEnd::kNotWalkable:
      return "not walkable";
    case WalkEnd::kBadRecord:
      return "bad frame record";
  }
  return "unknown";
}

}  // namespace vmp
