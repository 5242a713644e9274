#include "vm_profiler/context.h"
#include "vm_profiler/os/system_windows.h"

// For codemap/cpu/this_frame_msvc.h. It leaves the stack alone, and so needs no unwind data. The
// .def marks it as a function, or the import library would take it for a variable.
asm(R"(
  .text
  .globl vmp_internal_read_frame_registers
  .def vmp_internal_read_frame_registers; .scl 2; .type 32; .endef
vmp_internal_read_frame_registers:
  mov (%rsp), %rax
  mov %rax, (%rcx)
  lea 8(%rsp), %rax
  mov %rax, (%rdx)
  mov %rbp, (%r8)
  ret
)");

namespace vmp {

Context ContextFromSignal(const void* ucontext) {
  const auto& saved = *static_cast<const CONTEXT*>(ucontext);
  const std::array values = {saved.Rax, saved.Rdx, saved.Rcx, saved.Rbx, saved.Rsi, saved.Rdi,
                             saved.Rbp, saved.Rsp, saved.R8,  saved.R9,  saved.R10, saved.R11,
                             saved.R12, saved.R13, saved.R14, saved.R15};
  Context context{.ucontext = const_cast<void*>(ucontext)};
  context.registers.set_pc(Address(saved.Rip));
  for (size_t i = 0; i < values.size(); ++i)
    context.registers.Set(static_cast<Register>(i), Address(values[i]));
  return context;
}

}  // namespace vmp
