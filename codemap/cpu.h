// Picks the description of the CPU that is being compiled for.
#pragma once

#if defined(__x86_64__)
#include "codemap/cpu/x86_64.h"  // IWYU pragma: export
#elif defined(__aarch64__)
#include "codemap/cpu/aarch64.h"  // IWYU pragma: export
#else
#error "vm_profiler supports x86-64 and AArch64 only"
#endif
