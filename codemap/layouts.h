// Ready-made rules for common frames. A layout lists the states of a frame in order; give
// UnwindTableBuilder::Add the offset at which each begins. The listings have x86-64 on the left and
// AArch64 on the right, and the number is the state that holds *before* the instruction beside it.
// docs/layouts.md has diagrams.
//
// `popped_bytes` is the size of the stack arguments that the function pops as it returns. AArch64
// does that with `add sp, sp, popped_bytes`, so unless it is zero the `ret` has one more state.
#pragma once

#include <cstdint>

#include "codemap/unwind_table.h"

namespace vmp::layouts {

// The rule at the first instruction of any function, while the return address is still where the
// call left it.
UnwindRule AtEntry(int32_t popped_bytes = 0);

// The rule for the body of a function that keeps a standard frame pointer. It also suits a whole
// arena of such functions.
UnwindRule FramePointerBody(int32_t popped_bytes = 0);

// The rule for a frame that has no caller. A walk that reaches it is at the root of its stack.
UnwindRule Outermost();

//   0  ...
//      ret
Layout FramelessLeaf(int32_t popped_bytes = 0);

//   0  push rbp                                  stp x29, x30, [sp, -16]!
//   1  mov rbp, rsp                              mov x29, sp
//   2  ...                                       ...
//      mov rsp, rbp                              mov sp, x29
//      pop rbp                                   ldp x29, x30, [sp], 16
//   3  ret                                       ret
Layout FramePointerFunction(int32_t popped_bytes = 0);

//   0  sub rsp, frame_bytes                      str x30, [sp, -frame_bytes]!
//   1  ...                                       ...
//      add rsp, frame_bytes                      ldr x30, [sp], frame_bytes
//   2  ret                                       ret
Layout FixedSizeFrame(int32_t frame_bytes, int32_t popped_bytes = 0);

// A frame's links are the three values that lead to its caller. These scratch registers hold them
// while their stack slots are being overwritten or popped.
struct LinkRegisters {
  Register caller_sp;  // The caller's stack pointer after the return: the CFA.
  Register return_address;
  Register frame_pointer;
};

// A tail call, which replaces the current frame by the callee's. The callee's `outgoing_bytes` of
// arguments have already been pushed lower on the stack. Before state 0, while the body's rule
// still holds, load the links and restore the callee-saved registers.
//
//   0  ... copy the arguments up to just below caller_sp ...
//      mov rbp, frame_pointer                    mov x29, frame_pointer
//   1  lea rsp, [caller_sp - outgoing_bytes]     sub sp, caller_sp, outgoing_bytes
//   2  push return_address                       mov x30, return_address
//   3  jmp callee                                b callee
Layout TailCallShuffle(LinkRegisters links, int32_t outgoing_bytes);

// Drops an ArgumentsAdaptor beneath a frame that is making a tail call, so that the stack does not
// grow. It comes before the shuffle, and replaces the frame's links by the adaptor's.
//
//      mov caller_sp, [frame_pointer - 8]        ldr caller_sp, [frame_pointer, -8]
//   0  mov return_address, [frame_pointer + 8]   ldr return_address, [frame_pointer, 8]
//      mov frame_pointer, [frame_pointer]        ldr frame_pointer, [frame_pointer]
Layout DroppingAdaptor(LinkRegisters links);

// A stub between a caller and a callee that disagree about the number of arguments. It pops however
// many it was given, so no constant offset gives its CFA: the caller passes that in caller_sp.
//
//   0  push rbp                                  stp x29, x30, [sp, -16]!
//   1  mov rbp, rsp                              mov x29, sp
//   2  push caller_sp                            stp xzr, caller_sp, [sp, -16]!
//   3  ... push the arguments that the callee expects, and call it ...
//      mov caller_sp, [rbp - 8]                  ldr caller_sp, [x29, -8]
//      mov return_address, [rbp + 8]             ldr return_address, [x29, 8]
//      mov rbp, [rbp]                            ldr x29, [x29]
//   4  mov rsp, caller_sp                        mov sp, caller_sp
//   5  push return_address                       mov x30, return_address
//   6  ret                                       ret
Layout ArgumentsAdaptor(LinkRegisters links);

// The stub through which generated code calls a native function with any number of arguments. Its
// states are those of ArgumentsAdaptor. In state 3 it fills in a vmp::ExitFrame, publishes it,
// makes the call, and unpublishes it.
Layout ExitFrame(LinkRegisters links);

// The stub through which native code calls generated code. A walk that resumed from an exit frame
// knows only the stack and frame pointers. This frame saves every callee-saved register, so the
// walk can recover the rest and unwind the native frames beneath it.
//
//   0        push rbp                            stp x29, x30, [sp, -16]!
//   1        mov rbp, rsp                        mov x29, sp
//   2 to 6   push rbx, r12, r13, r14, r15        stp x19, x20, [sp, -16]! and so on to x27, x28
//   7        ...                                 ...
//            pop r15                             ldp x27, x28, [sp], 16
//   8 to 12  pop r14, r13, r12, rbx, rbp         ldp x25, x26 and so on to x19, x20, then x29, x30
//   13       ret                                 ret
//
// Under the Win64 ABI, rsi and rdi come after rbx, so there are four more states.
Layout EntryFrame();

}  // namespace vmp::layouts
