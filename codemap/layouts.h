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

// The first instruction of any function: the return address is where the call left it.
UnwindRule AtEntry(int32_t popped_bytes = 0);

// The body of a function whose frame pointer leads to the top of its frame. Also suits a whole
// arena of such functions.
UnwindRule FramePointerBody(int32_t popped_bytes = 0);

// A frame that has no caller. A walk that reaches it has reached the root of its stack.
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

// The scratch registers that hold a frame's links to its caller while the stack does not.
struct LinkRegisters {
  Register caller_sp;  // The caller's stack pointer after the return: the CFA.
  Register return_address;
  Register frame_pointer;
};

// Replaces a frame by a callee's, whose `outgoing_bytes` of arguments lie ready lower down. Load
// the links and restore the callee-saved registers first, under the body's rule.
//
//   0  ... copy the arguments up to just below caller_sp ...
//      mov rbp, frame_pointer                    mov x29, frame_pointer
//   1  lea rsp, [caller_sp - outgoing_bytes]     sub sp, caller_sp, outgoing_bytes
//   2  push return_address                       mov x30, return_address
//   3  jmp callee                                b callee
Layout TailCallShuffle(LinkRegisters links, int32_t outgoing_bytes);

// Comes before a shuffle whose links lead to an ArgumentsAdaptor, and takes over the adaptor's.
//
//      mov caller_sp, [frame_pointer - 8]        ldr caller_sp, [frame_pointer, -8]
//   0  mov return_address, [frame_pointer + 8]   ldr return_address, [frame_pointer, 8]
//      mov frame_pointer, [frame_pointer]        ldr frame_pointer, [frame_pointer]
Layout DroppingAdaptor(LinkRegisters links);

// A frame that pops however many arguments it was given. Its caller passes caller_sp.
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

// From generated code to a native function that takes any number of arguments. The states are the
// adaptor's. In state 3 it fills in a vmp::ExitFrame, publishes it, calls, and unpublishes it.
Layout ExitFrame(LinkRegisters links);

// From native to generated code. It saves every callee-saved register, so the native frames
// beneath it can be walked even when all that is known above it came from an exit frame.
//
//   0        push rbp                            stp x29, x30, [sp, -16]!
//   1        mov rbp, rsp                        mov x29, sp
//   2 to 6   push rbx, r12, r13, r14, r15        stp x19, x20, [sp, -16]! and so on to x27, x28
//   7        ...                                 ...
//            pop r15                             ldp x27, x28, [sp], 16
//   8 to 12  pop r14, r13, r12, rbx, rbp         ldp x25, x26 and so on to x19, x20, then x29, x30
//   13       ret                                 ret
Layout EntryFrame();

}  // namespace vmp::layouts
