// Picks asmjit's back end for the CPU that is being compiled for. Each header defines:
//
//   isa              asmjit's namespace for that CPU
//   kArch            asmjit's name for it
//   CallInstruction  the id of the instruction that calls a given operand
//   Describe         the machine::Instruction for what was just emitted, or none if its effect on
//                    the frame cannot be described
#pragma once

#if defined(__x86_64__) || defined(_M_X64)
#include "codemap/asmjit/isa_x86_64.h"  // IWYU pragma: export
#elif defined(__aarch64__)
#include "codemap/asmjit/isa_aarch64.h"  // IWYU pragma: export
#endif
