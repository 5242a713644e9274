#include "jit_test_vm/runtime/chain_description.h"

#include "jit_test_vm/runtime/system.h"
#include "vm_profiler/frame_chain.h"

namespace jit_test_vm {
namespace {

// offsetof is only for standard layouts.
uint64_t Distance(const void* from, const auto* to) {
  return vmp::Address::Of(static_cast<const void*>(to)) - vmp::Address::Of(from);
}

[[maybe_unused]] vmp::FrameChain Describe() {
  const Function function;
  return {
      .constants = {{"RUNNING_VM", thread_slot::Offset()},
                    {"NEWEST_FRAME", offsetof(ScopedRunningVm, newest_frame)},
                    {"OUTER_VM", offsetof(ScopedRunningVm, outer)},
                    {"CALLER", offsetof(HeapFrame, caller)},
                    {"FUNCTION", offsetof(HeapFrame, function)},
                    {"NEXT", offsetof(HeapFrame, next)},
                    {"BASE_OF", offsetof(HeapFrame, base_of)},
                    {"CODE", Distance(&function, &function.source.code)},
                    {"NAME", Distance(&function, &function.source.name)},
                    {"FILE", Distance(&function, &function.source.file)},
                    {"FIRST_LINE", Distance(&function, &function.source.line)},
                    {"INSTRUCTION_SIZE", sizeof(Instruction)},
                    {"LINE", offsetof(Instruction, at.line)}},
      .head = R"(
          vm = [thread_pointer + RUNNING_VM];
          while (vm && ![[vm + NEWEST_FRAME]]) { vm = [vm + OUTER_VM] }
          vm ? [[vm + NEWEST_FRAME]] : 0)",
      .next = R"(
          if ([frame + CALLER]) { [frame + CALLER] }
          else if (vm = [vm + OUTER_VM]) { [[vm + NEWEST_FRAME]] })",
      .function = "[frame + FUNCTION]",
      // The instruction before `next`, unless the function has yet to run any.
      .position = "[frame + NEXT] - ([frame + NEXT] > [function + CODE] ? INSTRUCTION_SIZE : 0)",
      .stack_address = "function || [frame + BASE_OF] ? 0 : frame",
      .name = "text([function + NAME])",
      .file = "text([function + FILE])",
      .first_line = "u32[function + FIRST_LINE]",
      .line = "u32[position + LINE]",
  };
}

}  // namespace

vmp::Status DescribeFrameChain() {
#ifdef JIT_TEST_VM_WITHOUT_CHAIN_DESCRIPTION
  return {};
#else
  return vmp::AddFrameChain(Describe());
#endif
}

// A VM that one of its own host functions enters again is on the list already.
ScopedRunningVm::ScopedRunningVm(const State& state)
    : newest_frame(&state.frame), outer(static_cast<const ScopedRunningVm*>(thread_slot::Get())) {
  if (state.frame == nullptr) thread_slot::Set(this);
}

ScopedRunningVm::~ScopedRunningVm() { thread_slot::Set(outer); }

}  // namespace jit_test_vm
