#include "vm_profiler/verify/step_checker.h"

#include <algorithm>

#include "codemap/internal/registry.h"
#include "vm_profiler/trace/traced_walks.h"
#include "vm_profiler/verify/declared_stacks.h"
#include "vm_profiler/verify/frame_pointer_walk.h"
#include "vm_profiler/walk/chain_merger.h"
#include "vm_profiler/walk/step.h"

namespace vmp::internal {
namespace {

using Kind = InstructionEffect::Kind;
constexpr size_t kNoDifference = SIZE_MAX;

// A stack is listed as its instruction and then its return addresses. A return address is looked up
// one byte earlier, within its call.
Address LookupAddress(Address address, size_t index) { return address - (index > 0 ? 1 : 0); }

Findings::Place PlaceOf(const CodeMap::Reader& code, Address address, size_t index) {
  const Address lookup = LookupAddress(address, index);
  return {lookup, code.Find(lookup).value_or(CodeLocation())};
}

}  // namespace

StepChecker::StepChecker(const CodeMap& code, const VerifyOptions& options, Mapping copy_buffer)
    : code_(code),
      options_(options),
      frames_(options.max_depth),
      copy_buffer_(std::move(copy_buffer)),
      shadow_(memory_.get(), CurrentStackBounds(stacks_)) {
  if (options.unwinder != VerifyOptions::Unwinder::kRulesOrTracing) return;
  tracer_ = Tracer::Create(process_, Tracer::Samples::kLive);
  if (tracer_ == nullptr) findings_.stopped_early = "there was no memory for tracing";
}

bool StepChecker::OnStep(const Context& context) {
  if (!findings_.stopped_early.empty()) return false;
  if (findings_.steps > 0) FollowLastInstruction(context.registers);

  // Past the limit, it goes on unchecked for just long enough to see the open forecasts come true.
  constexpr int kMaxStepsPastLimit = 1000;
  if (findings_.steps < options_.max_steps) {
    ++findings_.steps;
    const CodeMap::Reader code(code_);
    NoteReached(code, context.registers.pc());
    CheckWalk(code, context);
  } else if (forecasts_.empty() || ++steps_past_limit_ > kMaxStepsPastLimit) {
    findings_.stopped_early = "it reached the step limit";
    return false;
  }

  last_registers_ = context.registers;
  last_effect_ = DecodeEffect(context.registers);
  findings_.stopped_early =
      SingleStepper::WhyStepIsUnsafe(context.registers, last_effect_.kind == Kind::kSystemCall);
  if (findings_.stopped_early.empty())
    findings_.stopped_early = WhyVerifyMustStop(last_effect_.hazard);
  return findings_.stopped_early.empty();
}

const Findings& StepChecker::Finish() {
  SettleForecasts(/*too_late=*/true, {});
  return findings_;
}

void StepChecker::FollowLastInstruction(const Registers& now) {
  // Wine enters its kernel by a call, which has returned by the next step.
  if (last_effect_.kind == Kind::kCall && !cpu::kLinkRegister && now.sp() >= last_registers_.sp())
    last_effect_ = {.kind = Kind::kSystemCall, .next = last_effect_.next};
  if (last_effect_.kind == Kind::kSystemCall && now.pc() != last_effect_.next) {
    // The instruction after the system call has run too.
    last_registers_.set_pc(last_effect_.next);
    last_effect_ = DecodeEffect(last_registers_);
  }
  const bool call_or_return =
      shadow_.Execute(last_effect_, last_registers_, now, StackAround(now.sp()));
  SettleForecasts(call_or_return, now.pc());
}

void StepChecker::SettleForecasts(bool too_late, Address pc) {
  std::erase_if(forecasts_, [&](const auto& entry) {
    const auto& [forecast, steps] = entry;
    const bool came_true = shadow_.depth() == forecast.depth && forecast.landing.value_or(pc) == pc;
    if (!too_late && !came_true) return false;
    if (auto* fault = too_late ? forecast.fault_if_false : forecast.fault_if_true)
      fault->steps += steps;
    return true;
  });
}

// Returns an empty range if the VM has not declared the stack.
AddressRange StepChecker::StackAround(Address sp) const {
  return FindStackBounds(stacks_, [sp](AddressRange bounds) { return bounds.Contains(sp); });
}

void StepChecker::CheckWalk(const CodeMap::Reader& code, const Context& context) {
  registers_ = context.registers;
  const Address pc = context.registers.pc();
  shadow_.List(2 * options_.max_depth, expected_);
  expected_.insert(expected_.begin(), {pc, pc});
  actual_.clear();
  if (options_.unwinder == VerifyOptions::Unwinder::kFramePointers) {
    WalkFramePointers(context.registers);
  } else {
    for (const Address outer : outer_frames_) expected_.push_back({{}, outer});
    WalkByRules(code, context);
  }

  Findings::Fault* fault = Judge(code, {});
  if (fault == nullptr) return;
  const std::optional<Alignment> ahead = FindBetterAlignment();
  if (!ahead) {
    ++fault->steps;
    return;
  }
  const Forecast forecast{shadow_.depth() - ahead->dropped,
                          ahead->has_landing ? std::optional(actual_[1]) : std::nullopt,
                          Judge(code, *ahead), fault};
  ++forecasts_[forecast];
}

void StepChecker::WalkByRules(const CodeMap::Reader& code, const Context& context) {
  WalkResult walk;
  if (tracer_ != nullptr) {
    tracer_->code().Expire();  // The last instruction may have written code.
    walk = WalkTracing(code, tracer_.get(), context, stacks_, frames_);
    walk = MergeOwnChains(context.registers, stacks_, frames_, walk);
  } else if (options_.unwinder == VerifyOptions::Unwinder::kRulesOnCopy) {
    walk = WalkCopy(code, CopyStack(context, stacks_, copy_buffer_.bytes()), frames_);
  } else {
    walk = Walk(code, context, stacks_, frames_);
  }
  const auto frames = std::span(frames_).first(walk.frame_count);
  for (const Frame& frame : frames) Count(frame.provenance, 1, findings_.frames_by_provenance);
  other_problem_ = options_.check_walk ? options_.check_walk(frames, walk) : "";

  const auto inexact = std::ranges::find_if(
      frames, [](const Frame& frame) { return frame.link != Frame::Link::kExact; });
  for (const Frame& frame : std::span(frames.begin(), inexact)) {
    if (frame.kind != Frame::Kind::kInterpreted) actual_.push_back(frame.address);
  }
  actual_was_cut_ = walk.end == WalkEnd::kTooDeep && inexact == frames.end();
  why_incomplete_ = walk.complete || actual_was_cut_ ? "" : ToString(walk.end);
  if (inexact != frames.end())
    why_incomplete_ = inexact->link == Frame::Link::kGap ? "gap" : "guess";
}

void StepChecker::WalkFramePointers(const Registers& registers) {
  actual_.push_back(registers.pc());
  if (expected_.size() == 1) return;
  FollowFramePointers(
      registers, [this](Address record) { return StackAround(record); },
      [this](Address return_address) {
        actual_.push_back(return_address);
        return actual_.size() < expected_.size();
      });
}

// Returns an index into `actual_`. A walk may go on past what is expected, where nothing is known.
size_t StepChecker::FirstDifference(Alignment alignment) const {
  size_t i = alignment.has_landing ? 2 : 1;
  for (size_t j = 1 + alignment.dropped; j < expected_.size(); ++i, ++j) {
    if (i >= actual_.size()) return actual_was_cut_ ? kNoDifference : i;
    if (actual_[i] != expected_[j].return_address) return i;
  }
  return kNoDifference;
}

std::optional<StepChecker::Alignment> StepChecker::FindBetterAlignment() const {
  size_t longest = FirstDifference({});
  if (longest >= actual_.size() || options_.unwinder == VerifyOptions::Unwinder::kFramePointers) {
    return std::nullopt;
  }
  std::optional<Alignment> best;
  for (const bool has_landing : {false, true}) {
    for (size_t dropped = 0; dropped <= std::min(shadow_.depth(), options_.max_depth); ++dropped) {
      const size_t agreed = FirstDifference({dropped, has_landing});
      // Any wrong address could pass for a landing, so one counts only if all the rest is right.
      if (agreed <= longest || (has_landing && agreed != kNoDifference)) continue;
      longest = agreed;
      best = {dropped, has_landing};
    }
  }
  return best;
}

// Returns the fault to blame for the current walk, or null if nothing is wrong.
Findings::Fault* StepChecker::Judge(const CodeMap::Reader& code, Alignment alignment) {
  const auto blame = [&](size_t last_right, std::string_view problem) {
    const bool is_aligned = alignment.dropped == 0 && !alignment.has_landing;
    if (Findings::Fault* loss = is_aligned ? BlameLostRegister(code, last_right) : nullptr)
      return loss;
    return &NoteFault(code, last_right == 0 ? 0 : last_right + alignment.dropped, problem);
  };
  const size_t difference = FirstDifference(alignment);
  if (difference >= actual_.size() && !why_incomplete_.empty()) {
    return blame(std::max<size_t>(actual_.size(), 1) - 1, why_incomplete_);
  }
  if (difference != kNoDifference) return blame(difference - 1, "wrong return address");
  return other_problem_.empty() ? nullptr : blame(0, other_problem_);
}

// A right rule fails if it is based on a register that a newer frame's rule got wrong. This repeats
// the walk up to the frame that failed, and compares that register with its value at each call.
Findings::Fault* StepChecker::BlameLostRegister(const CodeMap::Reader& code, size_t failed) {
  if (options_.unwinder == VerifyOptions::Unwinder::kFramePointers || failed == 0 ||
      failed >= std::min(expected_.size(), actual_.size()) ||
      expected_[failed].instruction == Address())
    return nullptr;
  const Registry& registry = CodeMapAccess::Of(code);
  LooseRule read;
  if (!registry.ReadRule(LookupAddress(actual_[failed], failed), read)) return nullptr;
  const Register base = read.rule.cfa.base;
  const auto index =
      static_cast<size_t>(std::ranges::find(Abi::kCalleeSaved, base) - Abi::kCalleeSaved.begin());
  if (index == Abi::kCalleeSaved.size()) return nullptr;

  LocalMemory memory;
  const StackMemory<LocalMemory> anywhere(memory, {Address(), UINTPTR_MAX});
  Registers registers = registers_;
  std::optional<size_t> loser;
  for (size_t frame = 0; frame < failed; ++frame) {
    if (!registry.ReadRule(LookupAddress(actual_[frame], frame), read) ||
        StepUnpacked(read.rule, read.expressions, anywhere, registers).outcome !=
            StepResult::Outcome::kCaller)
      return nullptr;
    const bool is_right = registers.Get(base) == expected_[frame + 1].saved_registers[index];
    loser = is_right ? std::nullopt : std::optional(loser.value_or(frame));
  }
  if (!loser) return nullptr;
  std::pmr::string problem("loses the caller's ", memory_.get());
  return &NoteFault(code, *loser, problem.append(cpu::kRegisterNames[Raw(base)]));
}

Findings::Fault& StepChecker::NoteFault(const CodeMap::Reader& code, size_t culprit,
                                        std::string_view problem) {
  culprit = std::min(culprit, expected_.size() - 1);
  const Findings::Place place = PlaceOf(code, expected_[culprit].return_address, culprit);
  const bool in_region = place.location.region != RegionId::kNone;
  Findings::Fault& fault = findings_.faults[{
      place.location.region, in_region ? Raw(place.location.offset) : place.address.value()}];
  if (fault.steps > 0) return fault;

  fault.culprit = place;
  fault.instruction_address = expected_[culprit].instruction;
  if (fault.instruction_address != Address())
    fault.instruction = CopyInstruction(fault.instruction_address);
  fault.rule = code.RuleAt(place.address);
  fault.problem = problem;
  fault.expected.clear();
  for (const ShadowStack::Call& call : expected_) {
    fault.expected.push_back(PlaceOf(code, call.return_address, fault.expected.size()));
  }
  fault.actual.clear();
  for (const Address address : actual_)
    fault.actual.push_back(PlaceOf(code, address, fault.actual.size()));
  return fault;
}

void StepChecker::NoteReached(const CodeMap::Reader& code, Address pc) {
  const Match match = CodeMapAccess::Of(code).Find(pc);
  if (match.region == nullptr || match.region->layer != Layer::kRegion) return;
  const auto [entry, is_new] = findings_.code.try_emplace(match.region->id);
  Findings::Code& seen = entry->second;
  if (is_new) {
    seen.reached.resize(match.region->size);
    seen.bytes.resize(match.region->size);
    if (!TryCopyMemory(pc - Raw(match.offset), seen.bytes)) seen.bytes.clear();
  }
  seen.reached[Raw(match.offset)] = true;
}

}  // namespace vmp::internal
