// The wrappers that loader_hooks.h describes. They are weak, so a program may have its own.
#include "vm_profiler/malloc_hooks/next_allocator.h"

#ifndef VMP_SANITIZER_OWNS_MALLOC
asm(R"(
  .pushsection .text
  .irp name, dlopen, dlmopen
  .weak \name
  .type \name, %function
  .p2align 4
\name:
  .cfi_startproc
  hint #34  // bti c
  stp x0, x1, [sp, #-32]!
  .cfi_adjust_cfa_offset 32
  stp x2, x30, [sp, #16]
  .cfi_offset x30, -8
  bl vmp_before_\name
  mov x16, x0
  ldp x2, x30, [sp, #16]
  .cfi_restore x30
  ldp x0, x1, [sp], #32
  .cfi_adjust_cfa_offset -32
  br x16
  .cfi_endproc
  .size \name, . - \name
  .endr
  .popsection
)");
#endif
