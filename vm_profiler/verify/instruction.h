// What an instruction is about to do with the values that the registers now hold. The verifier
// needs this to see where return addresses go.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "codemap/machine/disassembly.h"
#include "vm_profiler/context.h"

namespace vmp::internal {

// A place that can hold a word: a general register, by its number, or memory, by its address. The
// two cannot be confused, since no memory is mapped that low.
enum class Cell : uintptr_t {};
inline Cell CellOf(Register reg) { return Cell{Raw(reg)}; }
inline Cell CellAt(Address address) { return Cell{address.value()}; }
inline bool IsRegister(Cell cell) { return Raw(cell) < cpu::kRegisterCount; }

// What can go wrong if an instruction is single-stepped. A burst interrupts a program that does not
// expect it, and ends at any of these. Verify ends only where WhyVerifyMustStop gives a reason.
enum class StepHazard : uint8_t {
  kNone,
  kKernelOrTrapFlag,  // It enters the kernel, or reads or writes the trap flag.
  // The rest arise where stepping runs a copy of each instruction, as on AArch64.
  kTrap,                 // Its trap would be taken for the end of a step.
  kRestartableSequence,  // The kernel would see the copies as outside it, and never restart it.
};

// Empty if Verify can step past the hazard.
std::string_view WhyVerifyMustStop(StepHazard hazard);

// A machine::Instruction with its operands resolved to the cells that they name at one moment.
struct InstructionEffect {
  enum class Kind : uint8_t { kOther, kCall, kReturn, kJump, kSystemCall };

  Kind kind = Kind::kOther;
  Address next;  // The address of the instruction that follows it in memory.
  // A call writes its return address to `destination`. A return or an indirect jump takes its
  // target from `source`. Any other instruction that has both copies a whole word between them.
  std::optional<Cell> source;
  std::optional<Cell> destination;
  // The other word that a load or store of a pair, or an exchange, copies.
  std::optional<Cell> second_source, second_destination;
  uint64_t written_registers = 0;  // Has one bit for each Register.
  AddressRange written_memory;
  bool moves_stack_elsewhere = false;  // It sets the stack pointer from another register or memory.
  StepHazard hazard = StepHazard::kNone;
};

struct InstructionBytes {
  std::array<uint8_t, 15> bytes{};
  uint8_t size = 0;  // Zero if the code was not an instruction.
};

// These two read the code in place, so it must be mapped and readable. Async-signal-safe.
InstructionEffect DecodeEffect(const Registers& before);
InstructionBytes CopyInstruction(Address address);

// These two have the kernel copy the code, because a protection key may forbid a signal handler to
// read it. They return none or false if that fails. Async-signal-safe.
std::optional<InstructionEffect> TryDecodeEffect(const Registers& before);
bool FollowsACall(Address address);

}  // namespace vmp::internal
