#pragma once

#include <initializer_list>

#include "tests/support/profile_queries.h"
#include "tests/support/system.h"
#include "tests/support/workloads.h"
#include "vm_profiler/os/system_windows.h"

namespace vmp::test {

// Copies machine code to the start of a new, executable page. That is never freed, and stays
// writable.
Address InstallCode(std::span<const uint8_t> code);

// Code that calls its argument from a frame which hides junk in rbp, as a graphics driver's might.
// It never returns by `ret`, so a tracer cannot follow it either.
Address InstallCodeThatCannotBeUnwound();

// Spins in a function that is inlined into this one. Returns the line of the loop.
int SpinInlined(int64_t milliseconds);

// Has the calling thread run `work` on a fiber, and come back.
void RunOnFiber(const std::function<void()>& work);

}  // namespace vmp::test
