// For profiling_test.cc.
asm(R"(
  .text
  .globl CallWithJunk
CallWithJunk:
  .irp reg, rbp, rbx, rsi, rdi, r12, r13, r14, r15
  push %\reg
  mov $0x4141414141414140, %\reg
  .endr
  sub $40, %rsp
  call *%rdx
  add $40, %rsp
  .irp reg, r15, r14, r13, r12, rdi, rsi, rbx, rbp
  pop %\reg
  .endr
  ret
)");
