#pragma once

#include <cstdint>

#include "codemap/address.h"

namespace vmp::internal {

// These implement ScopedNoInterrupts. BlockInterrupts returns a mask of the signals that it newly
// blocked, which is then passed to UnblockInterrupts.
uint64_t BlockInterrupts();
void UnblockInterrupts(uint64_t signals);

// The calling thread's Context::signal_stack, which may be empty. Async-signal-safe.
AddressRange ThisThreadSignalStack();

}  // namespace vmp::internal
