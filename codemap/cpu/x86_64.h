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
  kRax,
  kRdx,
  kRcx,
  kRbx,
  kRsi,
  kRdi,
  kRbp,
  kRsp,
  kR8,
  kR9,
  kR10,
  kR11,
  kR12,
  kR13,
  kR14,
  kR15,
};

namespace cpu {

inline constexpr std::string_view kName = "x86_64";

inline constexpr size_t kRegisterCount = 16;
inline constexpr Register kStackPointer = Register::kRsp;
inline constexpr Register kFramePointer = Register::kRbp;

// A call pushes its return address.
inline constexpr std::optional<Register> kLinkRegister;
inline constexpr int32_t kBytesPushedByCall = 8;
// The least that the stack pointer can move by.
inline constexpr int32_t kPushSize = 8;

// The DWARF number of the program counter.
inline constexpr uint64_t kDwarfProgramCounter = 16;

inline constexpr std::array<std::string_view, kRegisterCount> kRegisterNames = {
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
    "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"};

}  // namespace cpu

namespace internal {

// The CPU's number in an ELF header, and in a jitdump's.
inline constexpr uint16_t kElfMachine = 62;

inline constexpr bool kSignsReturnAddresses = false;
constexpr uintptr_t WithoutSignature(uintptr_t return_address) { return return_address; }

}  // namespace internal
}  // namespace vmp
