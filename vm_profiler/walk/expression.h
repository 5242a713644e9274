#pragma once

#include <optional>
#include <span>

#include "vm_profiler/context.h"
#include "vm_profiler/walk/stack_memory.h"

namespace vmp::internal {

// Runs a DWARF expression, with `cfa` on its stack if there is one. Gives nothing if it is
// malformed, runs too long, or needs what is unknown or unreadable. Async-signal-safe.
template <typename Memory>
std::optional<Address> Evaluate(std::span<const uint8_t> expression, const Registers& registers,
                                const StackMemory<Memory>& memory, std::optional<Address> cfa);

}  // namespace vmp::internal
