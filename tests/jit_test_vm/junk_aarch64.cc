// For profiling_test.cc.
asm(R"(
  .pushsection .text
  .balign 4
  .globl CallWithJunk
CallWithJunk:
  .irp reg, x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29, x30
  str \reg, [sp, -16]!
  mov \reg, 0x4040404040404040
  .endr
  blr x1
  .irp reg, x30, x29, x28, x27, x26, x25, x24, x23, x22, x21, x20, x19
  ldr \reg, [sp], 16
  .endr
  ret
  .popsection
)");
