// Decodes machine code for the verifier, which needs to know where return addresses go.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "vm_profiler/context.h"

namespace vmp::internal {

// A general register or a word of memory. No memory lies as low as the registers' numbers.
enum class Cell : uintptr_t {};
inline Cell CellOf(Register reg) { return Cell{Raw(reg)}; }
inline Cell CellAt(Address address) { return Cell{address.value()}; }
inline bool IsRegister(Cell cell) { return Raw(cell) < cpu::kRegisterCount; }

// What one instruction is about to do.
struct InstructionEffect {
  enum class Kind : uint8_t { kOther, kCall, kReturn, kJump, kSystemCall };

  Kind kind = Kind::kOther;
  Address next;  // The address after it.
  // A call writes its return address to `destination`, and a return or an indirect jump takes its
  // target from `source`. With both, it copies a whole word.
  std::optional<Cell> source;
  std::optional<Cell> destination;
  std::optional<Cell> second_source, second_destination;  // For one that copies a pair of words.
  uint64_t written_registers = 0;                         // A bit for each Register.
  AddressRange written_memory;
  bool moves_stack_elsewhere = false;  // It sets the stack pointer from another register or memory.
  bool is_unsafe_to_step = false;      // It enters the kernel, or reads or writes the trap flag.
  std::string_view why_it_cannot_be_stepped;  // If not even a whole function's verifier may.
};

struct InstructionBytes {
  std::array<uint8_t, 15> bytes{};
  uint8_t size = 0;  // Zero if the code was not an instruction.
};

// These two read code that is known to be mapped. They are async-signal-safe.
InstructionEffect DecodeEffect(const Registers& before);
InstructionBytes CopyInstruction(Address address);

// These copy the code, which a signal handler may be forbidden to read. Async-signal-safe.
std::optional<InstructionEffect> TryDecodeEffect(const Registers& before);
bool FollowsACall(Address address);

// Of the first instruction in `code`. Zero if there is none.
size_t InstructionSize(std::span<const uint8_t> code);
// Branch targets are shown as if the instruction were at `offset`.
std::string Disassemble(std::span<const uint8_t> code, CodeOffset offset);

}  // namespace vmp::internal
