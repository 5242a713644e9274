#include "vm_profiler/trace/return_search.h"

namespace vmp::internal {
namespace {

using cpu::kStackPointer;
using machine::FullInstruction;
using Kind = TracedValue::Kind;
using Op = machine::Instruction::Op;
using Outcome = FrameProbe::Trial::Outcome;

// Enough to try every handler of an interpreter. It takes some milliseconds.
constexpr int kMostInstructions = 20'000;
constexpr int kInstructionsForNearerReturn = 400;
constexpr int kCostOfCallee = 100;  // About what it takes to learn how much one pops.
constexpr uint32_t kAssumptionsToLeaveCallee = 3;
constexpr size_t kLargestTable = size_t{512} * kWordSize;

// Does what a return does to the stack pointer, and gives the return address.
TracedValue PopReturnAddress(TracedFrame& frame, int32_t popped_bytes) {
  if (cpu::kLinkRegister) return frame[*cpu::kLinkRegister];
  const TracedValue return_address = frame.Load(frame.sp());
  frame.Set(kStackPointer, frame.sp().Plus(kWordSize + popped_bytes));
  return return_address;
}

}  // namespace

const ReturnSearch::Findings& ReturnSearch::Run(FrameProbe& sample) {
  sample_ = &sample;
  findings_ = {};
  callees_pop_ = callees_pop();
  has_assumed_pops_ = false;
  Search();
  // A runtime may have both conventions, one for its scripts and one for its stubs.
  if (!findings_.checked && has_assumed_pops_ && votes_for_popping_ != 0) {
    callees_pop_ = !callees_pop_;
    Search();
  }
  return findings_;
}

void ReturnSearch::Search() {
  FrameProbe& sample = *sample_;
  instructions_left_ = kMostInstructions;
  visited_.Clear();
  pending_.clear();
  // A return address comes after a call too, which may not return.
  pending_.push_back({{sample, code_},
                      sample.registers.pc(),
                      {},
                      sample.is_interrupted ? Path::Start::kNext : Path::Start::kAfterCall});
  if (!sample.is_interrupted) pending_.back().pushed_bytes = 0;
  while (!pending_.empty() && instructions_left_ > 0) {
    Path path = TakeSurest();
    if (findings_.checked && path.assumptions > best_.assumptions) break;
    if (Begin(path)) Follow(path);
  }
}

// With no room left, the path that assumes most is dropped.
void ReturnSearch::Add(const Path& from, Address pc, Path::Start start, uint32_t more_assumptions,
                       Address other) {
  const uint32_t assumptions = from.assumptions + more_assumptions;
  if (pending_.size() < kMostPaths) {
    pending_.push_back({from.frame, pc, other, start, assumptions, from.pushed_bytes});
  } else if (Path& worst = *std::ranges::max_element(pending_, {}, &Path::assumptions);
             assumptions < worst.assumptions) {
    worst = {from.frame, pc, other, start, assumptions, from.pushed_bytes};
  }
}

// Of equals it takes a late one, so that the search goes deep before it goes wide.
ReturnSearch::Path ReturnSearch::TakeSurest() {
  Path& surest =
      *std::ranges::min_element(pending_.rbegin(), pending_.rend(), {}, &Path::assumptions);
  Path path = surest;
  surest = pending_.back();
  pending_.pop_back();
  return path;
}

// Returns whether there is code to follow.
bool ReturnSearch::Begin(Path& path) {
  --instructions_left_;
  if (path.start == Path::Start::kTable && !BeginInTable(path)) return false;
  if (!visited_.Insert(path.pc)) return false;
  if (path.start == Path::Start::kAfterCall) return BeginAfterCall(path);
  LooseRule known;
  if (path.start == Path::Start::kNext || !sample_->ReadKnownRule(path.pc, known)) return true;
  const std::optional<TracedValue> return_address = ApplyKnownRule(known.rule, path.frame);
  if (return_address) Consider(path, *return_address);
  return !return_address;
}

// Nothing says where a table ends, so it is taken to end where its entries stop leading to code.
bool ReturnSearch::BeginInTable(Path& path) {
  const std::optional<Address> target = code_.ReadWord(path.pc);
  if (!target || (*target != Address() && !code_.Decode(*target))) return false;
  if (path.pc - path.other < kLargestTable)
    Add(path, path.pc + kWordSize, Path::Start::kTable, 0, path.other);
  path.pc = *target;
  return true;
}

bool ReturnSearch::BeginAfterCall(Path& path) {
  // After a call that never returns comes padding, and then the next function's prologue.
  Address next = path.pc;
  std::optional<FullInstruction> in;
  for (; --instructions_left_ > 0 && (in = code_.Decode(next)) && in->op == Op::kNop;)
    next = next + in->size;
  if (in && in->op == Op::kPush && in->from.Is(cpu::kFramePointer)) return false;

  std::optional<int32_t> popped_bytes =
      BytesPoppedBy(path.other, path.pushed_bytes.value_or(0) > 0);
  has_assumed_pops_ |= !popped_bytes && path.pushed_bytes != 0;
  if (!popped_bytes) popped_bytes = callees_pop_ ? path.pushed_bytes : 0;
  path.frame.ReturnFromCall(popped_bytes.value_or(0));
  // The path can still get back to its stack through a frame pointer.
  if (!popped_bytes) path.frame.Set(kStackPointer, {});
  path.pushed_bytes = 0;
  return true;
}

std::optional<int32_t> ReturnSearch::BytesPoppedBy(Address callee, bool has_arguments) {
  if (callee == Address()) return std::nullopt;
  if (LooseRule known; sample_->ReadKnownRule(callee, known)) {
    const Cfa& cfa = known.rule.cfa;
    if (cfa != Cfa::At(kStackPointer, cfa.offset)) return std::nullopt;
    return cfa.offset - cpu::kBytesPushedByCall;
  }
  instructions_left_ -= kCostOfCallee;
  const std::optional<int32_t> popped_bytes = callees_.BytesPoppedBy(callee);
  if (popped_bytes && has_arguments) votes_for_popping_ += *popped_bytes > 0 ? 1 : -1;
  return popped_bytes;
}

// Goes to the end of a basic block.
void ReturnSearch::Follow(Path& path) {
  std::optional<FullInstruction> in;
  for (; --instructions_left_ > 0 && (in = code_.Decode(path.pc)); path.pc = path.pc + in->size) {
    if (in->ends_block()) break;
    path.frame.Execute(*in);
    if (path.pushed_bytes || CountPushedArguments(1, *in) == 0)
      path.pushed_bytes = CountPushedArguments(path.pushed_bytes.value_or(0), *in);
  }
  if (!in) return;
  const Address next = path.pc + in->size;
  switch (in->op) {
    case Op::kCall:
      Add(path, next, Path::Start::kAfterCall, 1,
          path.frame.NumberOf(path.frame.TargetOf(*in)).value_or(Address()));
      break;
    case Op::kBranch:
      // Whichever way leads further on is followed first, since that skips loops and unrolled code.
      if (in->computation.constant > next) Add(path, next, Path::Start::kNext);
      Add(path, in->computation.constant, Path::Start::kJump);
      if (in->computation.constant <= next) Add(path, next, Path::Start::kNext);
      break;
    case Op::kJump:
      FollowJump(path, path.frame.TargetOf(*in));
      break;
    case Op::kReturn:
      FollowReturn(path, *in);
      break;
    default:
      break;
  }
}

void ReturnSearch::FollowReturn(Path& path, const FullInstruction& in) {
  const TracedValue target = in.from.is_register() ? path.frame[in.from.reg]
                                                   : PopReturnAddress(path.frame, in.popped_bytes);
  if (target.is_from_sample()) {
    Consider(path, target);
    if (findings_.checked && in.popped_bytes > 0) ++votes_for_popping_;
  } else if (target.kind == Kind::kConstant) {
    FollowJump(path, target);  // The path has pushed this address itself.
  }
}

void ReturnSearch::FollowJump(Path& path, const TracedValue& target) {
  if (IsReturnInDisguise(path, target)) {
    Consider(path, target);
    return;
  }
  if (target.kind != Kind::kConstant && ConsiderShuffle(path)) return;
  if (target.kind != Kind::kConstant) ConsiderTailCall(path);
  if (target.kind == Kind::kTableEntry) {
    if (visited_.Insert(target.source))
      Add(path, target.source, Path::Start::kTable, 1, target.source);
  } else if (const std::optional<Address> pc = path.frame.NumberOf(target)) {
    Add(path, *pc, Path::Start::kJump, target.kind == Kind::kConstant ? 0 : 1);
  }
}

// Code that drops its own arguments may pop its return address, and jump to it.
bool ReturnSearch::IsReturnInDisguise(const Path& path, const TracedValue& target) {
  if (!target.is_from_sample()) return false;
  const TracedValue& sp = path.frame.sp();
  const bool was_popped = target.source != Address() && sp.is_from_sample() &&
                          target.source < sp.number.value_or(Address());
  return was_popped || (target.number && code_.CallBefore(*target.number));
}

// A path that has moved a return address to the top of the stack, and then jumps, is making a tail
// call. The words that it has stored above that are the arguments, whichever callee gets them.
bool ReturnSearch::ConsiderShuffle(Path path) {
  const std::optional<Address> top = path.frame.sp().number;
  const TracedValue return_address = PopReturnAddress(path.frame, 0);
  if (!return_address.is_from_sample() || !path.frame.HasStored(top.value_or(Address())) ||
      !return_address.number || !code_.CallBefore(*return_address.number))
    return false;
  // With the return address in a register, the sample may have come after some of those stores.
  // Then only the callee can say how many arguments there are.
  if (callees_pop_ && return_address.source == Address()) {
    path.frame.Set(kStackPointer, {});
    path.assumptions += kAssumptionsToLeaveCallee;
    Consider(path, return_address);
    return false;
  }
  while (callees_pop_ && path.frame.HasStored(path.frame.sp().number.value_or(Address())))
    path.frame.Set(kStackPointer, path.frame.sp().Plus(kWordSize));
  Consider(path, return_address);
  return findings_.checked.has_value();
}

// The bottom of a frame may hold a stale return address. So this is believed only of a path that
// has torn a frame down. Of a frame that was interrupted, and may have none, it is a guess.
void ReturnSearch::ConsiderTailCall(Path path) {
  const bool has_popped = path.frame.sp().number.value_or(Address()) > sample_->registers.sp();
  if (findings_.tail_call || !(has_popped || sample_->is_interrupted)) return;
  const TracedValue return_address = PopReturnAddress(path.frame, 0);
  if (!return_address.number || !code_.CallBefore(*return_address.number)) return;
  if (callees_pop_) path.frame.Set(kStackPointer, {});  // Nothing says how much this one pops.
  std::optional<TracedRule> traced = RuleAtReturn(sample_->registers, path.frame, return_address);
  if (!traced || sample_->Try(traced->rule).outcome != Outcome::kCaller) return;
  traced->last_instruction = path.pc;
  if (!has_popped) traced->rule.provenance = Provenance::kGuessed;
  findings_.tail_call = traced;
}

void ReturnSearch::Consider(const Path& path, const TracedValue& return_address) {
  std::optional<TracedRule> traced = RuleAtReturn(sample_->registers, path.frame, return_address);
  if (!traced) return;
  traced->last_instruction = path.pc;
  const auto [outcome, caller] = sample_->Try(traced->rule);
  if (outcome == Outcome::kCopyEnded && !findings_.beyond_copy) findings_.beyond_copy = traced;
  if (outcome != Outcome::kCaller || !(code_.CallBefore(caller) || code_.LooksLikeCode(caller)))
    return;
  // A path may leave several frames at once, as a tail call does that drops an arguments adaptor.
  // So the search goes on for a little, and the return address in the lowest slot wins. The other
  // paths may well join this one, and so have to be let through the same blocks.
  const auto lacks_sp = [](const TracedRule& it) {
    return it.rule[kStackPointer] == Location::Undefined();
  };
  if (!findings_.checked || return_address.source < best_.return_slot ||
      (return_address.source == best_.return_slot && lacks_sp(*findings_.checked) &&
       !lacks_sp(*traced))) {
    findings_.checked = traced;
    best_ = {return_address.source, path.assumptions};
  }
  instructions_left_ = std::min(instructions_left_, kInstructionsForNearerReturn);
  visited_.Clear();
}

}  // namespace vmp::internal
