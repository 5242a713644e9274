// Picks asmjit's back end for the CPU that is being compiled for. Each header defines:
//
//   isa              asmjit's namespace for it
//   kArch
//   CallInstruction  the id of a call to an operand
//   Follow           applies an instruction that was just emitted to a frame, unless it is a call
#pragma once

#if defined(__x86_64__)
#include "codemap/asmjit/isa_x86_64.h"  // IWYU pragma: export
#elif defined(__aarch64__)
#include "codemap/asmjit/isa_aarch64.h"  // IWYU pragma: export
#endif
