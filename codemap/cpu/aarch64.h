#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "codemap/address.h"

namespace vmp {

// The general registers, numbered as in DWARF.
enum class Register : uint8_t {
  kX0,
  kX1,
  kX2,
  kX3,
  kX4,
  kX5,
  kX6,
  kX7,
  kX8,
  kX9,
  kX10,
  kX11,
  kX12,
  kX13,
  kX14,
  kX15,
  kX16,
  kX17,
  kX18,
  kX19,
  kX20,
  kX21,
  kX22,
  kX23,
  kX24,
  kX25,
  kX26,
  kX27,
  kX28,
  kX29,
  kX30,
  kSp
};

namespace cpu {

inline constexpr std::string_view kName = "aarch64";

inline constexpr size_t kRegisterCount = 32;
inline constexpr Register kStackPointer = Register::kSp;
inline constexpr Register kFramePointer = Register::kX29;
inline constexpr std::array kCalleeSaved = {
    Register::kX29, Register::kX19, Register::kX20, Register::kX21, Register::kX22, Register::kX23,
    Register::kX24, Register::kX25, Register::kX26, Register::kX27, Register::kX28};

// A call leaves its return address in a register.
inline constexpr std::optional<Register> kLinkRegister = Register::kX30;
inline constexpr int32_t kBytesPushedByCall = 0;
// The least that the stack pointer can move by.
inline constexpr int32_t kPushSize = 16;

// The DWARF number of the program counter.
inline constexpr uint64_t kDwarfProgramCounter = 32;

// The kernel writes a signal frame right below the stack pointer.
inline constexpr int32_t kRedZoneSize = 0;

inline constexpr std::array<std::string_view, kRegisterCount> kRegisterNames = {
    "x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",  "x10",
    "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
    "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp"};

// Leaves an address that has no signature as it is. Async-signal-safe.
inline Address StripSignature(Address return_address) {
  uintptr_t bits = return_address.value();
  // xpaclri, which does nothing on a CPU that does not sign.
  asm("mov x30, %0\n hint #7\n mov %0, x30" : "+r"(bits) : : "x30");
  return Address(bits);
}

}  // namespace cpu

namespace internal {

// Where a packed rule can say that a callee-saved register is, from the return address. The frame
// pointer is right below it. The others lie in order above it, as GCC has them (code 1), or were
// pushed in pairs after it (code 2).
inline constexpr size_t kSlotBits = 2;
constexpr int64_t SlotOffset(size_t callee_saved_index, size_t code) {
  const auto index = static_cast<int64_t>(callee_saved_index);
  if (index == 0) return -8;
  return code == 1 ? 8 * index : -8 * index - (index % 2) * 16;
}
constexpr size_t NearestSlotCode(size_t /*callee_saved_index*/, int64_t offset) {
  return offset > 0 ? 1 : 2;
}

}  // namespace internal
}  // namespace vmp
