#include "vm_profiler/os/mapping.h"
#include "vm_profiler/os/other_stack.h"
#include "vm_profiler/os/system_windows.h"

// Calls `function` with the stack pointer at `top`. Its own frame is found through rbp.
extern "C" void vmp_internal_call_on_stack(void* argument, void (*function)(void*), void* top);
asm(R"(
  .text
  .seh_proc vmp_internal_call_on_stack
vmp_internal_call_on_stack:
  push %rbp
  .seh_pushreg %rbp
  mov %rsp, %rbp
  .seh_setframe %rbp, 0
  .seh_endprologue
  lea -32(%r8), %rsp
  call *%rdx
  lea (%rbp), %rsp
  pop %rbp
  ret
  .seh_endproc
)");

namespace vmp::internal {

// The new stack is committed whole, since only a thread's own has a guard page that makes it grow.
bool RunOnOtherStack(size_t stack_size, void (*function)(void* argument), void* argument) {
  const ScopedLastError keep;
  const Mapping stack = Mapping::TryAnonymous(stack_size);
  if (stack.bytes().empty()) return false;
  vmp_internal_call_on_stack(argument, function, std::to_address(stack.bytes().end()));
  return true;
}

}  // namespace vmp::internal
