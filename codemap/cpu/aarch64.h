// What is true of the CPU under any calling convention. codemap/abi/ has the rest.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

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

// A call leaves its return address in a register.
inline constexpr std::optional<Register> kLinkRegister = Register::kX30;
inline constexpr int32_t kBytesPushedByCall = 0;
// The least that the stack pointer can move by.
inline constexpr int32_t kPushSize = 16;

// The DWARF number of the program counter.
inline constexpr uint64_t kDwarfProgramCounter = 32;

inline constexpr std::array<std::string_view, kRegisterCount> kRegisterNames = {
    "x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",  "x10",
    "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
    "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp"};

}  // namespace cpu

namespace internal {

// The CPU's number in an ELF header, and in a jitdump's.
inline constexpr uint16_t kElfMachine = 183;

inline constexpr bool kSignsReturnAddresses = true;
inline uintptr_t WithoutSignature(uintptr_t return_address) {
  // The hint is xpaclri, which does nothing on a CPU that has no pointer authentication.
  asm("mov x30, %0\n hint #7\n mov %0, x30" : "+r"(return_address) : : "x30");
  return return_address;
}

}  // namespace internal
}  // namespace vmp
