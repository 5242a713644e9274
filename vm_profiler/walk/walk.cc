#include "vm_profiler/walk.h"

#include "vm_profiler/walk/chain_merger.h"
#include "vm_profiler/walk/copied_chains.h"
#include "vm_profiler/walk/remote_walk.h"
#include "vm_profiler/walk/stack_copy.h"
#include "vm_profiler/walk/walker.h"

namespace vmp {

using internal::CodeMapAccess;
using internal::CurrentCode;
using internal::WalkState;

namespace {

// These are not inlined, so that the merging of chains does not add to the stack that they take.
[[gnu::noinline]] WalkResult WalkMachineStack(const CodeMap::Reader& code, const Context& context,
                                              const ThreadStacks& stacks, std::span<Frame> frames) {
  internal::LocalMemory memory({Address::Of(&stacks), sizeof stacks});
  const auto start = [&] {
    return WalkState::AtLeaf(memory, context.registers, context.signal_stack, Address::Of(&stacks));
  };
  return RunWalk(memory, CurrentCode{CodeMapAccess::Of(code)}, start, frames);
}

[[gnu::noinline]] WalkResult WalkCopiedMachineStack(const CodeMap::Reader& code,
                                                    const StackCopy& copy,
                                                    std::span<Frame> frames) {
  internal::CopiedMemory memory = internal::MemoryOf(copy);
  const auto start = [&] { return internal::StateAtLeafOf(copy, memory); };
  return RunWalk(memory, CurrentCode{CodeMapAccess::Of(code)}, start, frames);
}

[[gnu::noinline]] WalkResult WalkWithChains(const CodeMap::Reader& code, const Context& context,
                                            const ThreadStacks& stacks, std::span<Frame> frames) {
  return internal::MergeOwnChains(context.registers, stacks, frames,
                                  WalkMachineStack(code, context, stacks, frames));
}

}  // namespace

WalkResult Walk(const CodeMap::Reader& code, const Context& context, const ThreadStacks& stacks,
                std::span<Frame> frames) {
  return internal::own_chains::Exist() ? WalkWithChains(code, context, stacks, frames)
                                       : WalkMachineStack(code, context, stacks, frames);
}

WalkResult WalkCopy(const CodeMap::Reader& code, const StackCopy& copy, std::span<Frame> frames) {
  return internal::MergeCopiedChains(copy, frames, WalkCopiedMachineStack(code, copy, frames));
}

WalkResult internal::WalkRemote(const CodeMap::Reader& code, const MemoryReader& process,
                                const Context& context, Address stacks, std::span<Frame> frames) {
  RemoteMemory memory(process);
  const auto start = [&] {
    return WalkState::AtLeaf(memory, context.registers, context.signal_stack, stacks);
  };
  return RunWalk(memory, CurrentCode{CodeMapAccess::Of(code)}, start, frames);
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
    case WalkEnd::kCopyEnded:
      return "stack copy ended";
    case WalkEnd::kWrongTier:
      return "bytecode of wrong tier";
    case WalkEnd::kFiber:
      return "fiber";
    case WalkEnd::kBadChain:
      return "broken frame chain";
  }
  return "unknown";
}

}  // namespace vmp
