#include "vm_profiler/walk.h"

#include "vm_profiler/walk/remote_walk.h"
#include "vm_profiler/walk/stack_copy.h"
#include "vm_profiler/walk/walker.h"

namespace vmp {

using internal::CodeMapAccess;
using internal::CurrentCode;
using internal::WalkState;

WalkResult Walk(const CodeMap::Reader& code, const Context& context, const ThreadStacks& stacks,
                std::span<Frame> frames) {
  internal::LocalMemory memory({Address::Of(&stacks), sizeof stacks});
  const auto start = [&] {
    return WalkState::AtLeaf(memory, context.registers, context.signal_stack, Address::Of(&stacks));
  };
  return RunWalk(memory, CurrentCode{CodeMapAccess::Of(code)}, start, frames);
}

WalkResult WalkCopy(const CodeMap::Reader& code, const StackCopy& copy, std::span<Frame> frames) {
  internal::CopiedMemory memory = internal::MemoryOf(copy);
  const auto start = [&] { return internal::StateAtLeafOf(copy, memory); };
  return RunWalk(memory, CurrentCode{CodeMapAccess::Of(code)}, start, frames);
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
  }
  return "unknown";
}

}  // namespace vmp
