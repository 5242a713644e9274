#include "vm_profiler/trace/entry_search.h"

#include <utility>

#include "codemap/layouts.h"
#include "codemap/machine/frame_rule.h"

namespace vmp::internal {
namespace {

using machine::FullInstruction;
using machine::Value;
using Op = machine::Instruction::Op;

constexpr Value kCfa = Value::FromOrigin(cpu::kBytesPushedByCall);

// Such as endbr64, or a store that probes for the end of the stack.
bool MayPrecedePrologue(const FullInstruction& in) {
  const bool is_probe = in.to.is_memory() && in.to.reg == cpu::kStackPointer && in.to.offset < 0;
  return in.op == Op::kNop || in.op == Op::kSign || (in.op != Op::kPush && is_probe);
}

bool BeginsFrame(const FullInstruction& in) {
  if (in.op == Op::kPush) return in.from.is_register() && IsCalleeSaved(in.from.reg);
  return machine::StackChangeOf(in).value_or(0) < 0;
}

}  // namespace

std::optional<EntrySearch::Path> EntrySearch::Search(Address entry, int budget, const auto& is_goal,
                                                     Arguments arguments) {
  visited_.Clear();
  pending_.clear();
  pending_.push_back({entry, {layouts::AtEntry(), kCfa, machine::Tracking::kMinimal}});
  while (!pending_.empty()) {
    Path path = pending_.back();
    pending_.pop_back();
    for (std::optional<FullInstruction> in; --budget > 0 && (in = code_.Decode(path.pc));) {
      if (is_goal(path, *in)) return path;
      if (!Advance(path, *in, Value::Anchor(static_cast<uint32_t>(budget)), arguments)) break;
    }
  }
  return std::nullopt;
}

// Returns whether the path runs straight on. Where it does not, its successors become pending.
bool EntrySearch::Advance(Path& path, const FullInstruction& in, Value anchor,
                          Arguments arguments) {
  const bool saves_register = in.op == Op::kPush && path.frame.Read(in.from).SavedRegister();
  path.pushed_bytes = saves_register ? 0 : CountPushedArguments(path.pushed_bytes, in);
  path.frame.Execute(in, anchor);
  path.pc = path.pc + in.size;
  if (in.op == Op::kCall) {
    const int32_t pushed_bytes = std::exchange(path.pushed_bytes, 0);
    path.frame.ReturnFromCall(arguments == Arguments::kPopped ? pushed_bytes : 0, anchor);
    return true;
  }
  const auto fork = [&](Address pc) {
    if (pending_.size() < kMostPaths && visited_.Insert(pc))
      pending_.push_back({pc, path.frame, path.pushed_bytes});
  };
  if (in.is_direct) fork(in.computation.constant);
  if (in.op == Op::kBranch) fork(path.pc);
  return !in.ends_block();
}

std::optional<UnwindRule> EntrySearch::RuleAt(Address pc, Address entry, Arguments arguments) {
  constexpr int kMostInstructions = 4000;
  const std::optional<Path> path = Search(
      entry, kMostInstructions,
      [pc](const Path& at, const FullInstruction& /*in*/) { return at.pc == pc; }, arguments);
  if (!path) return std::nullopt;
  const std::optional<int32_t> popped_bytes = BytesPoppedBy(entry);
  std::optional<UnwindRule> rule =
      machine::RuleFor(path->frame, kCfa.Plus(popped_bytes.value_or(0)));
  if (!rule) return std::nullopt;
  if (!popped_bytes && arguments == Arguments::kPopped)
    rule = rule->With(cpu::kStackPointer, Location::Undefined());
  rule->provenance = Provenance::kInferred;
  rule->return_address_signed = kSignsReturnAddresses;
  return rule;
}

std::optional<int32_t> EntrySearch::BytesPoppedBy(Address entry) {
  constexpr int kMostInstructions = 300;
  constexpr int kMostPoppedBytes = 512;
  std::optional<int32_t> popped;
  Search(entry, kMostInstructions, [&popped](const Path& at, const FullInstruction& in) {
    if (in.op != Op::kReturn) return false;
    // A stack pointer that is set from elsewhere depends on the number of arguments, and an odd
    // amount shows that the bytes are no function at all.
    if (at.frame.sp().is_from_origin() && in.popped_bytes % kWordSize == 0 &&
        in.popped_bytes <= kMostPoppedBytes)
      popped = in.popped_bytes;
    return true;
  });
  return popped;
}

bool EntrySearch::ReturnsAsItBegan(Address entry) {
  constexpr int kMostInstructions = 4000;
  const std::optional<Path> path =
      Search(entry, kMostInstructions, [](const Path& at, const FullInstruction& in) {
        return in.op == Op::kReturn && at.frame.sp().is_from_origin();
      });
  return path && path->frame.sp() == Value::FromOrigin(0);
}

// JITs align their functions, which spares decoding at every byte.
std::optional<Address> EntrySearch::PrologueAtOrBelow(Address address, Address lowest) {
  constexpr size_t kAlignment = cpu::kLinkRegister ? 4 : 8;
  for (Address at = address - address.value() % kAlignment; at >= lowest && at != Address();
       at = at - kAlignment) {
    std::optional<FullInstruction> in = code_.Decode(at);
    if (in && MayPrecedePrologue(*in)) in = code_.Decode(at + in->size);
    if (in && BeginsFrame(*in)) return at;
  }
  return std::nullopt;
}

}  // namespace vmp::internal
