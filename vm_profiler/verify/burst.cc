#include "vm_profiler/verify/burst.h"

#include <algorithm>

#include "vm_profiler/os/mapping.h"
#include "vm_profiler/trace/traced_walks.h"
#include "vm_profiler/verify/frame_pointer_walk.h"

namespace vmp::internal {

using Kind = InstructionEffect::Kind;
using Event = BurstTrace::Step::Event;

bool Burst::OnStep(const Context& context) {
  const Registers& now = context.registers;
  // A string instruction traps at each repeat, but counts once.
  const bool repeats =
      traps_ > 0 && last_effect_.kind == Kind::kOther && now.pc() == last_registers_.pc();
  if (!repeats && traps_ > 0 && !FollowLastInstruction(now)) return false;
  // On another stack, there are calls that the burst has not seen.
  if (++traps_ > options_.steps || !stack_.Contains(now.sp())) return false;
  if (repeats) return true;
  const std::optional<InstructionEffect> effect = TryDecodeEffect(now);
  if (!effect || !AddStep(context)) return false;
  last_registers_ = now;
  last_effect_ = *effect;
  return effect->hazard == StepHazard::kNone;
}

bool Burst::FollowLastInstruction(const Registers& now) {
  InstructionEffect effect = last_effect_;
  BurstTrace::Step& step = trace_.steps.back();
  // A fault handler may have sent the thread somewhere else.
  if (effect.kind == Kind::kCall && now.sp() != last_registers_.sp() - cpu::kBytesPushedByCall)
    return false;
  if (!stack_.Contains(now.sp())) return false;

  if (const std::optional<Address> return_address = FindPushedReturnAddress()) {
    effect = {.kind = Kind::kCall, .next = *return_address, .destination = CellAt(now.sp())};
  }
  const bool ended_own_call = shadow_.Execute(effect, last_registers_, now, stack_);
  const bool is_from_stack =
      effect.source &&
      (IsRegister(*effect.source) ? (loaded_from_stack_ >> Raw(*effect.source) & 1) != 0
                                  : stack_.Contains(Address(Raw(*effect.source))));
  if (effect.kind == Kind::kCall) {
    step.event = Event::kCall;
  } else if (ended_own_call) {
    step.event = Event::kReturn;
  } else if (effect.kind == Kind::kReturn ||
             (effect.kind == Kind::kJump && is_from_stack && shadow_.depth() == 0 &&
              (FollowsACall(now.pc()) || IsInInterpreter(now.pc() - 1)))) {
    // The shadow stack has lost a copy, or this is a jump in disguise.
    if (shadow_.depth() > 0) return false;
    step.event = Event::kOuterReturn;
    step.returned_to = now.pc();
  } else if (effect.kind == Kind::kJump) {
    // The jump may pass the return address to another routine, or may enter the caller's exception
    // handler, as HotSpot's interpreter does. Nothing here tells the two apart.
    if (effect.source && popped_return_address_) return false;
    step.event = Event::kJump;
  } else if (effect.moves_stack_elsewhere) {
    step.event = Event::kMovesStack;
  }
  FollowPoppedReturnAddress(effect, now);
  // What a function returns may have been on its stack, as the address that the lazy binder has
  // found is. A jump to that is no return.
  loaded_from_stack_ &= effect.kind == Kind::kReturn ? 0 : ~effect.written_registers;
  for (const std::optional<Cell> to : {effect.destination, effect.second_destination}) {
    if (is_from_stack && to && IsRegister(*to)) loaded_from_stack_ |= uint64_t{1} << Raw(*to);
  }
  return true;
}

void Burst::FollowPoppedReturnAddress(const InstructionEffect& effect, const Registers& now) {
  // Where calls use a link register, an ordinary tail call pops the return address too.
  if (cpu::kBytesPushedByCall == 0) return;
  if (effect.kind == Kind::kCall || effect.kind == Kind::kReturn ||
      effect.source == popped_return_address_)
    popped_return_address_.reset();
  const bool is_pop = effect.source == CellAt(last_registers_.sp()) &&
                      now.sp() > last_registers_.sp() && effect.destination &&
                      IsRegister(*effect.destination);
  const BurstTrace::Slice callers = trace_.steps.back().walked;
  if (is_pop && callers.size > 0 &&
      now.Get(static_cast<Register>(*effect.destination)) == trace_.walked[callers.start])
    popped_return_address_ = effect.destination;
}

bool Burst::IsInInterpreter(Address address) const {
  const std::optional<UnwindRule> rule = CodeMap::Reader(discovery_.map()).RuleAt(address);
  return rule && rule->interpreter.present();
}

// A generated interpreter such as HotSpot's makes a call by pushing an address in itself, and then
// jumping to the callee. Returns that address if the last instruction was such a jump.
std::optional<Address> Burst::FindPushedReturnAddress() const {
  if (last_effect_.kind != Kind::kJump || !last_effect_.source) return std::nullopt;
  const Address sp = last_registers_.sp();
  Address top;
  if (!TryCopyMemory(sp, {reinterpret_cast<uint8_t*>(&top), sizeof top}) ||
      shadow_.HasCopyIn(CellAt(sp)) || !IsInInterpreter(top - 1) ||
      !IsInInterpreter(last_registers_.pc()) || FollowsACall(top))
    return std::nullopt;
  return top;
}

// Returns false for a stack that is too deep to say anything of.
bool Burst::AddStep(const Context& context) {
  const CodeMap::Reader code(discovery_.map());
  const WalkResult walk = WalkTracing(code, tracer_, context, stacks_, frames_);
  if (walk.end == WalkEnd::kTooDeep) return false;
  BurstTrace::Step step{.reached_root = walk.end == WalkEnd::kRoot};
  addresses_.clear();
  locations_.clear();
  bool is_leaf = true;
  for (const Frame& frame : std::span(frames_).first(walk.frame_count)) {
    if (frame.link == Frame::Link::kGuessed && !step.guessed_from)
      step.guessed_from = locations_.empty() ? step.leaf : locations_.back();
    if (frame.link == Frame::Link::kGap) {
      step.reached_root = false;
      break;
    }
    if (frame.kind == Frame::Kind::kInterpreted) continue;
    if (!options_.frame_pointers) Count(frame.provenance, 1, trace_.frames_by_provenance);
    if (frame.location.region == RegionId::kNone) discovery_.NoteUnknownCode();
    if (std::exchange(is_leaf, false)) {
      step.leaf = frame.location;
    } else {
      addresses_.push_back(frame.address);
      locations_.push_back(frame.location);
    }
  }
  if (options_.frame_pointers) {
    step.reached_root = WalkFramePointers(code, context.registers);
    step.guessed_from.reset();
  }

  const BurstTrace::Step previous = trace_.steps.empty() ? BurstTrace::Step() : trace_.steps.back();
  step.walked = Keep(trace_.walked, previous.walked);
  if (trace_.walked_locations.size() < trace_.walked.size())
    trace_.walked_locations.insert(trace_.walked_locations.end(), locations_.begin(),
                                   locations_.end());
  shadow_.List(kDefaultMaxDepth, calls_);
  addresses_.clear();
  for (const ShadowStack::Call& call : calls_) addresses_.push_back(call.return_address);
  step.called = Keep(trace_.called, previous.called);
  trace_.steps.push_back(step);
  return true;
}

// Replaces the walk by rules. The C library keeps no frame pointers, so reaching the code that
// starts a thread counts as reaching the root.
bool Burst::WalkFramePointers(const CodeMap::Reader& code, const Registers& registers) {
  std::array<Address, 3> starting_code{};
  std::ranges::copy(std::span(addresses_).last(std::min(addresses_.size(), starting_code.size())),
                    starting_code.begin());
  addresses_.clear();
  locations_.clear();
  bool reached_root = false;
  FollowFramePointers(
      registers, [this](Address /*record*/) { return stack_; },
      [&](Address return_address) {
        addresses_.push_back(return_address);
        locations_.push_back(code.Find(return_address - 1).value_or(CodeLocation()));
        reached_root = std::ranges::count(starting_code, return_address) > 0;
        return !reached_root && addresses_.size() < kDefaultMaxDepth;
      });
  return reached_root;
}

BurstTrace::Slice Burst::Keep(std::pmr::vector<Address>& all, BurstTrace::Slice previous) const {
  if (std::ranges::equal(std::span(all).subspan(previous.start, previous.size), addresses_))
    return previous;
  all.insert(all.end(), addresses_.begin(), addresses_.end());
  return {static_cast<uint32_t>(all.size() - addresses_.size()),
          static_cast<uint32_t>(addresses_.size())};
}

}  // namespace vmp::internal
