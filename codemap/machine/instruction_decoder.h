#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "codemap/machine/instruction.h"

namespace vmp::machine {

// Decodes the instruction at `offset` in `code`, which may be a copy of what runs at `address`.
// Returns none if the bytes there are not an instruction. It reads nothing past the instruction's
// last byte. Async-signal-safe.
std::optional<Instruction> Decode(std::span<const uint8_t> code, Address address, uint32_t offset);

}  // namespace vmp::machine
