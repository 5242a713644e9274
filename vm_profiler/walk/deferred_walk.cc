#include "vm_profiler/walk/deferred_walk.h"

#include <new>

#include "vm_profiler/walk/walker.h"

namespace vmp::internal {
namespace {

// The code map as it was in an earlier epoch. The lookup cache knows only the present.
struct PastCode {
  static constexpr bool kUsesCache = false;

  void Find(Address address, CodeFacts& facts) const {
    facts = registry.FindAndImport(address, sample).Facts();
  }
  bool ReadRule(Address address, LooseRule& out) const {
    const Match match = registry.FindAndImport(address, sample);
    if (match.table == nullptr || match.pending != nullptr) return false;
    out = {match.table->Unpack(match.rule), {match.table}};
    return true;
  }

  Registry& registry;
  SampleMoment sample;
};

}  // namespace

BegunWalk BeginWalk(const CodeMap::Reader& code, const Context& context, const ThreadStacks& stacks,
                    std::span<Frame> frames, AtNewCode at_new_code, WalkRoom& room) {
  SuspendedWalk& rest = room.rest;
  const Registry& registry = CodeMapAccess::Of(code);
  rest.moment = {registry.current_epoch()};
  LocalMemory memory({Address::Of(&stacks), sizeof stacks});
  for (auto recovers = Recovers::kWhatIsCheap;; recovers = Recovers::kEveryRegister) {
    // The state is built in place, since a temporary would take up signal stack.
    new (&rest.state) WalkState(
        WalkState::AtLeaf(memory, context.registers, context.signal_stack, Address::Of(&stacks)));
    Walker walker(memory, CurrentCode{registry}, rest.state, frames, recovers, at_new_code,
                  &room.rule);
    const std::optional<WalkResult> result = walker.Run();
    rest.is_at_pending_rule = walker.met_pending_rule();
    if (result) return {*result, walker.is_suspended()};
  }
}

void RewindToLeaf(const Context& context, const ThreadStacks& stacks, SuspendedWalk& rest) {
  LocalMemory memory({Address::Of(&stacks), sizeof stacks});
  new (&rest.state) WalkState(
      WalkState::AtLeaf(memory, context.registers, context.signal_stack, Address::Of(&stacks)));
}

SuspendedWalk SuspendAtLeaf(const CodeMap::Reader& code, const StackCopy& copy) {
  CopiedMemory memory = MemoryOf(copy);
  return {StateAtLeafOf(copy, memory), {CodeMapAccess::Of(code).current_epoch()}};
}

WalkResult FinishWalk(const CodeMap& code, const SuspendedWalk& rest, const StackCopy& copy,
                      std::span<Frame> frames, RuleFinder* finder) {
  const CodeMap::Reader pin(code);
  CopiedMemory memory = MemoryOf(copy);
  const Tracing<PastCode> past{{CodeMapAccess::Of(code), rest.moment}, finder};
  return RunWalk(memory, past, [&] { return rest.state; }, frames);
}

}  // namespace vmp::internal
