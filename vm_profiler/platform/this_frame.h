// Picks the inline code for the CPU that is being compiled for.
#pragma once

#if defined(__x86_64__)
#include "vm_profiler/platform/this_frame_x86_64.h"  // IWYU pragma: export
#endif
