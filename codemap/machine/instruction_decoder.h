#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "codemap/machine/computation.h"

namespace vmp::machine {

// Decodes the instruction at `offset` in `code`, which may be a copy of what runs at `address`.
// Returns none if the bytes there are not an instruction. It reads nothing past the instruction's
// last byte. Async-signal-safe.
std::optional<Instruction> Decode(std::span<const uint8_t> code, Address address, uint32_t offset);

// The same for the first instruction in `code`, together with what it computes.
std::optional<FullInstruction> DecodeInFull(std::span<const uint8_t> code, Address address);

inline constexpr size_t kLongestCall = cpu::kLinkRegister ? 4 : 8;

// Returns the call with which `code` ends, if any. `end` is that call's return address.
// Async-signal-safe.
inline std::optional<FullInstruction> DecodeLastCall(std::span<const uint8_t> code, Address end) {
  for (size_t size = code.size(); size > 0; --size) {
    const std::optional<FullInstruction> in = DecodeInFull(code.last(size), end - size);
    if (in && in->op == Instruction::Op::kCall && in->size == size) return in;
  }
  return std::nullopt;
}

}  // namespace vmp::machine
