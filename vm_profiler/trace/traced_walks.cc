#include "vm_profiler/trace/traced_walks.h"

#include "vm_profiler/walk/stack_copy.h"
#include "vm_profiler/walk/walker.h"

namespace vmp::internal {

WalkResult WalkTracing(const CodeMap::Reader& code, Tracer* tracer, const Context& context,
                       const ThreadStacks& stacks, std::span<Frame> frames) {
  LocalMemory memory({Address::Of(&stacks), sizeof stacks});
  const auto start = [&] {
    return WalkState::AtLeaf(memory, context.registers, context.signal_stack, Address::Of(&stacks));
  };
  return RunWalk(memory, Tracing<CurrentCode>{{CodeMapAccess::Of(code)}, tracer}, start, frames);
}

WalkResult WalkCopyTracing(const CodeMap::Reader& code, Tracer* tracer, const StackCopy& copy,
                           std::span<Frame> frames) {
  CopiedMemory memory = MemoryOf(copy);
  bool is_undeclared = false;
  const auto start = [&] {
    const WalkState state = StateAtLeafOf(copy, memory);
    is_undeclared = state.IsOnUndeclaredFiber() && !copy.bytes.empty();
    return is_undeclared ? WalkState::OnUndeclaredStack(memory, copy.registers, copy.start) : state;
  };
  const WalkResult walk =
      RunWalk(memory, Tracing<CurrentCode>{{CodeMapAccess::Of(code)}, tracer}, start, frames);
  if (!is_undeclared || HasUsedUpCopy(memory.stack_bytes_used(), copy.bytes.size())) return walk;
  return CutAtRootOfFiber(code, tracer, walk, frames).value_or(walk);
}

std::optional<WalkResult> CutAtRootOfFiber(const CodeMap::Reader& code, Tracer* tracer,
                                           const WalkResult& walk, std::span<Frame> frames) {
  if (tracer == nullptr || walk.complete || walk.end == WalkEnd::kTooDeep) return std::nullopt;
  const auto walked = frames.first(walk.frame_count);
  const auto inexact = std::ranges::find_if(
      walked, [](const Frame& frame) { return frame.link != Frame::Link::kExact; });
  // The planted address may have a rule, which then leads on to whatever lies above the stack.
  auto end = inexact;
  while (end != walked.begin() && !tracer->code().LooksLikeCode(end[-1].address)) --end;
  if (end == walked.begin() || inexact - end > 1) return std::nullopt;

  Frame& root = end[-1];
  if (root.kind != Frame::Kind::kCaller || tracer->FollowsACall(root.address)) return std::nullopt;
  // The kernel plants a return address too, beneath a signal handler.
  if (code.RuleAt(root.address - 1).value_or(UnwindRule()).signal_frame) return std::nullopt;
  // With no call before it, the address itself says whose it is.
  root.location = code.Find(root.address).value_or(CodeLocation());
  root.kind = Frame::Kind::kInterrupted;
  root.provenance = Provenance::kNone;
  return WalkResult{static_cast<size_t>(end - walked.begin()), WalkEnd::kFiber, /*complete=*/true};
}

}  // namespace vmp::internal
