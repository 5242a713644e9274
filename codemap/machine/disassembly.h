// Instructions as text, for reports.
#pragma once

#include <string>

#include "codemap/machine/instruction_decoder.h"

namespace vmp::internal {

// The size of the first instruction in `code`, or zero if there is none. Async-signal-safe.
inline size_t InstructionSize(std::span<const uint8_t> code) {
  const std::optional<machine::Instruction> in = machine::Decode(code, Address(), 0);
  return in ? in->size : 0;
}

// Branch targets are shown as if the instruction were at `offset`.
std::string Disassemble(std::span<const uint8_t> code, CodeOffset offset);

}  // namespace vmp::internal
