#include "vm_profiler/verify/step_checker.h"

#include <algorithm>

#include "codemap/internal/registry.h"
#include "vm_profiler/walk/stack_memory.h"

namespace vmp::internal {
namespace {

using Kind = InstructionEffect::Kind;
constexpr size_t kNoDifference = SIZE_MAX;

// Of a list that begins with an instruction and goes on with return addresses.
Address LookupAddress(Address address, size_t index) { return address - (index > 0 ? 1 : 0); }

Findings::Place PlaceOf(const CodeMap::Reader& code, Address address, size_t index) {
  const Address lookup = LookupAddress(address, index);
  return {lookup, code.Find(lookup).value_or(CodeLocation())};
}

}  // namespace

StepChecker::StepChecker(const CodeMap& code, const VerifyOptions& options)
    : code_(code),
      options_(options),
      frames_(options.max_depth),
      shadow_(memory_.get(), stacks_.current().bounds) {}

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
  findings_.stopped_early = last_effect_.kind == Kind::kSystemCall
                                ? SingleStepper::WhySystemCallIsUnsafe(context.registers)
                                : last_effect_.why_it_cannot_be_stepped;
  return findings_.stopped_early.empty();
}

const Findings& StepChecker::Finish() {
  SettleForecasts(/*too_late=*/true, {});
  return findings_;
}

void StepChecker::FollowLastInstruction(const Registers& now) {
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

// Empty if the VM has not declared the stack.
AddressRange StepChecker::StackAround(Address sp) const {
  for (const Stack* stack = &stacks_.current(); stack != nullptr; stack = stack->resumer) {
    if (stack->bounds.Contains(sp)) return stack->bounds;
  }
  return {};
}

void StepChecker::CheckWalk(const CodeMap::Reader& code, const Context& context) {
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
  const WalkResult walk = Walk(code, context, stacks_, frames_);
  const auto frames = std::span(frames_).first(walk.frame_count);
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
  std::optional<Address> record = registers.Get(cpu::kFramePointer);
  while (record && actual_.size() < expected_.size()) {
    const StackMemory memory(StackAround(*record));
    const std::optional<Address> return_address = memory.Read(*record + kWordSize);
    if (!return_address) break;
    actual_.push_back(cpu::StripSignature(*return_address));
    record = memory.Read(record);
  }
}

// An index into `actual_`. A walk may go on past what is expected, where nothing is known.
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
  if (longest >= actual_.size() || options_.unwinder != VerifyOptions::Unwinder::kRules) {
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

// Null if nothing is wrong.
Findings::Fault* StepChecker::Judge(const CodeMap::Reader& code, Alignment alignment) {
  const auto blame = [&](size_t last_right, std::string_view problem) {
    return &NoteFault(code, last_right == 0 ? 0 : last_right + alignment.dropped, problem);
  };
  const size_t difference = FirstDifference(alignment);
  if (difference >= actual_.size() && !why_incomplete_.empty()) {
    return blame(std::max<size_t>(actual_.size(), 1) - 1, why_incomplete_);
  }
  if (difference != kNoDifference) return blame(difference - 1, "wrong return address");
  return other_problem_.empty() ? nullptr : blame(0, other_problem_);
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
