#pragma once

#include <cstddef>

namespace vmp::internal {

// Calls `function` on a new stack, with every signal blocked. Returns false if there is no memory
// for that. Async-signal-safe.
bool RunOnOtherStack(size_t stack_size, void (*function)(void* argument), void* argument);

}  // namespace vmp::internal
