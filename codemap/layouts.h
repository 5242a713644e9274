// Ready-made rules for common frames. A layout lists the states of a frame in order; give
// UnwindTableBuilder::Add the offset at which each begins. In the listings, the number is the state
// that holds *before* the instruction beside it. docs/layouts.md has diagrams.
//
// `popped_bytes` is the size of the stack arguments that the function pops as it returns.
#pragma once

#include <cstdint>

#include "codemap/unwind_table.h"

namespace vmp::layouts {

// The first instruction of any function: the return address is on top of the stack.
UnwindRule AtEntry(int32_t popped_bytes = 0);

// The body of a function that keeps a frame pointer. Also suits a whole arena of such functions.
UnwindRule FramePointerBody(int32_t popped_bytes = 0);

// A frame that has no caller. A walk that reaches it has reached the root of its stack.
UnwindRule Outermost();

//   0  ...
//      ret
Layout FramelessLeaf(int32_t popped_bytes = 0);

//   0  push rbp
//   1  mov rbp, rsp
//   2  ...
//      leave
//   3  ret
Layout FramePointerFunction(int32_t popped_bytes = 0);

//   0  sub rsp, frame_bytes
//   1  ...
//      add rsp, frame_bytes
//   2  ret
Layout FixedSizeFrame(int32_t frame_bytes, int32_t popped_bytes = 0);

}  // namespace vmp::layouts
