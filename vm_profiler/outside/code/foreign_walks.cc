#include "vm_profiler/outside/code/foreign_walks.h"

#include "vm_profiler/walk/walker.h"

namespace vmp::internal {
namespace {

// After an epilogue has popped a register, compilers leave its rule pointing at the slot. That is
// now in the red zone, which perf does not copy, but the register holds the same value. Returns
// such slots as segments.
std::vector<uint8_t> PoppedSlots(const CodeMap::Reader& code, const Registers& registers) {
  const std::optional<UnwindRule> rule = code.RuleAt(registers.pc());
  if (!rule || rule->cfa.kind != Cfa::Kind::kRegister) return {};
  const Address cfa = registers.Get(rule->cfa.base).value_or(Address()) + rule->cfa.offset;
  std::vector<uint8_t> segments;
  for (const Register saved : Abi::kCalleeSaved) {
    const Location location = (*rule)[saved];
    const Address slot = cfa + location.offset;
    if (location.kind != Location::Kind::kAtCfa || slot >= registers.sp()) continue;
    const struct {
      CopiedMemory::SegmentHeader header;
      Address value;
    } segment{{slot, kWordSize}, registers.Get(saved).value_or(Address())};
    const auto* bytes = reinterpret_cast<const uint8_t*>(&segment);
    segments.insert(segments.end(), bytes, bytes + sizeof segment);
  }
  return segments;
}

struct FetchedCode {
  static constexpr bool kUsesCache = false;

  void Find(Address address, CodeFacts& facts) const {
    has_failed = has_failed || !fetch(address);
    facts = {};
    if (!has_failed) registry.FindFacts(address, facts);
  }
  bool ReadRule(Address address, LooseRule& out) const {
    return !has_failed && fetch(address) && registry.ReadRule(address, out);
  }

  const Registry& registry;
  const std::function<bool(Address)>& fetch;
  bool& has_failed;
};

// Notes the highest address that a walk reads near the stack pointer.
class MeasuringReader final : public MemoryReader {
 public:
  MeasuringReader(const MemoryReader& process, Address sp) : process_(process), sp_(sp) {}

  bool Read(Address from, std::span<uint8_t> to) const override {
    const Address end = from + to.size();
    // A stack that goes on elsewhere is more than any one copy could hold.
    farthest = std::max(farthest, end > sp_ - kPageSize ? std::max(end, sp_) - sp_ : SIZE_MAX);
    return process_.Read(from, to);
  }

  mutable size_t farthest = 0;

 private:
  static constexpr size_t kPageSize = 4096;

  const MemoryReader& process_;
  const Address sp_;
};

}  // namespace

MeasuredWalk WalkPerfCopy(const CodeMap& code, const Registers& registers,
                          std::span<const uint8_t> stack, std::span<Frame> frames,
                          RuleFinder* finder) {
  const CodeMap::Reader reader(code);
  const std::vector<uint8_t> slots = PoppedSlots(reader, registers);
  CopiedMemory memory(registers.sp(), stack, slots);
  const auto start = [&] {
    return WalkState::OnUndeclaredStack(memory, registers, registers.sp() - Abi::kRedZoneSize);
  };
  const WalkResult result =
      RunWalk(memory, Tracing<CurrentCode>{{CodeMapAccess::Of(code)}, finder}, start, frames);
  return {result, memory.stack_bytes_used()};
}

MeasuredWalk WalkInPlace(const CodeMap& code, const MemoryReader& process,
                         const Registers& registers, Address stacks,
                         const std::function<bool(Address)>& fetch, std::span<Frame> frames,
                         RuleFinder* finder, AddressRange system_stack) {
  const CodeMap::Reader pin(code);
  const MeasuringReader reader(process, registers.sp());
  RemoteMemory memory(reader);
  const Address lowest = registers.sp() - Abi::kRedZoneSize;
  const auto start = [&] {
    if (stacks == Address()) {
      return system_stack.size > 0 ? WalkState::OnStack(memory, registers, system_stack)
                                   : WalkState::OnUndeclaredStack(memory, registers, lowest);
    }
    const WalkState state = WalkState::AtLeaf(memory, registers, /*signal_stack=*/{}, stacks);
    // Nothing outside a thread can see its signal stack, so an undeclared one is taken for that.
    constexpr size_t kLargestSignalStack = size_t{1} << 20;
    const AddressRange other =
        system_stack.size > 0 ? system_stack : AddressRange{lowest, kLargestSignalStack};
    return state.is_on_known_stack ? state : WalkState::AtLeaf(memory, registers, other, stacks);
  };
  bool has_failed = false;
  WalkResult result =
      RunWalk(memory, Tracing<FetchedCode>{{CodeMapAccess::Of(code), fetch, has_failed}, finder},
              start, frames);
  if (has_failed) result = {result.frame_count, WalkEnd::kUnknownCode, /*complete=*/false};
  return {result, reader.farthest};
}

}  // namespace vmp::internal
