// Marks the functions by which the profiler begins work of its own on a program's thread. A profile
// shows one note in place of such a function and all that it calls.
#pragma once

#include <string_view>

// A marked function must call the program only for work that the profiler asks of it, and
// must not end in a tail call.
#define VMP_OWN_WORK [[gnu::noinline, gnu::section(".vm_profiler.own_work")]]

namespace vmp::internal {

inline constexpr std::string_view kOwnWorkSection = ".vm_profiler.own_work";

}  // namespace vmp::internal
