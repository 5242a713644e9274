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
  endbr64
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  mov %rdx, 16(%rsp)
  call vmp_before_\name
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  mov 16(%rsp), %rdx
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  jmp *%rax
  .cfi_endproc
  .size \name, . - \name
  .endr
  .popsection
)");
#endif
