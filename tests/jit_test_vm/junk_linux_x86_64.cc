// For profiling_test.cc.
asm(R"(
  .pushsection .text
  .globl CallWithJunk
CallWithJunk:
  .irp reg, rbp, rbx, r12, r13, r14, r15
  push %\reg
  mov $0x4141414141414140, %\reg
  .endr
  push %rbp
  call *%rsi
  .irp reg, rbp, r15, r14, r13, r12, rbx, rbp
  pop %\reg
  .endr
  ret
  .popsection
)");
