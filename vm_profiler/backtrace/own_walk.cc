#include "vm_profiler/backtrace/own_walk.h"

#include "codemap/layouts.h"
#include "vm_profiler/chain/place.h"
#include "vm_profiler/walk/chain_merger.h"
#include "vm_profiler/walk/walker.h"

namespace vmp::internal {
namespace {

// Stands for any image that is not in the registry, so that the walker takes it for known code.
constexpr RegionId kUnregisteredImage{kFirstPlaceId - 1};

// How far below its stack the frame that overflowed may reach.
constexpr size_t kLargestOverflow = size_t{16} << 20;

// Wide bounds do no harm, since LocalMemory asks the kernel about each page.
WalkState StateAtLeaf(LocalMemory& memory, const Context& context, const ThreadStacks& stacks) {
  const Address sp = context.registers.sp();
  WalkState state =
      WalkState::AtLeaf(memory, context.registers, context.signal_stack, Address::Of(&stacks));
  if (state.is_on_known_stack && !state.stack.on_signal_stack()) return state;

  StackValue current = LoadStack(memory, CurrentStackOf(memory, Address::Of(&stacks)));
  const size_t below = std::min(kLargestOverflow, current.bounds.start.value());
  current.bounds = {current.bounds.start - below, current.bounds.size + below};
  state.stack.Enter(memory, current);
  state.is_on_known_stack = state.stack.Locate(memory, sp);
  if (!state.IsOnUndeclaredFiber()) return state;
  return WalkState::OnUndeclaredStack(memory, context.registers, sp - Abi::kRedZoneSize);
}

}  // namespace

Match BacktraceCode::MatchAt(Address address) const {
  const Match match = registry.Find(address);
  if (images == nullptr || match.region == nullptr || match.region->layer != Layer::kNative)
    return match;
  const MappedImage* image = images->Find(address);
  const AddressRange registered{address - Raw(match.offset), match.region->size};
  const bool is_current = image != nullptr ? image->code() == registered : images->is_blind();
  return is_current || match.is_through_alias ? match : Match();
}

void BacktraceCode::Find(Address address, CodeFacts& facts) const {
  facts = MatchAt(address).Facts();
  if (facts.rule.exists() || facts.is_pending || facts.is_bytecode) return;
  if (address != wild_pc && (images == nullptr || images->Find(address) == nullptr)) return;
  facts.is_pending = true;
  if (facts.location.region == RegionId::kNone) facts.location.region = kUnregisteredImage;
}

bool BacktraceCode::ReadRule(Address address, LooseRule& out) const {
  if (MatchAt(address).region != nullptr && registry.ReadRule(address, out)) return true;
  if (address == wild_pc) {
    out.rule = layouts::AtEntry();
    return true;
  }
  const MappedImage* image = images != nullptr ? images->Find(address) : nullptr;
  return image != nullptr && image->ReadRule(address, out);
}

OwnWalk WalkForBacktrace(const BacktraceCode& code, const Context& context,
                         const ThreadStacks& stacks, std::span<Frame> frames) {
  LocalMemory memory;
  const auto start = [&] { return StateAtLeaf(memory, context, stacks); };
  const WalkResult walk =
      MergeOwnChains(context.registers, stacks, frames, RunWalk(memory, code, start, frames));
  return {frames.first(walk.frame_count), walk.end, walk.complete};
}

}  // namespace vmp::internal
