// The two public functions, for a wrapper whose own frame is not to show. The stack begins at the
// frame that has the return address `caller`.
#pragma once

#include <string>

#include "codemap/address.h"

namespace vmp::internal {

std::string BacktraceFrom(Address caller);
// `caller` is unused if there is a `ucontext`. Async-signal-safe.
void WriteBacktraceFrom(int descriptor, const void* ucontext, Address caller);

}  // namespace vmp::internal
