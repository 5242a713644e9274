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
inline constexpr std::array kCalleeSaved = {Register::kRbp, Register::kRbx, Register::kR12,
                                            Register::kR13, Register::kR14, Register::kR15};

// A call pushes its return address.
inline constexpr std::optional<Register> kLinkRegister;
inline constexpr int32_t kBytesPushedByCall = 8;
// The least that the stack pointer can move by.
inline constexpr int32_t kPushSize = 8;

// The DWARF number of the program counter.
inline constexpr uint64_t kDwarfProgramCounter = 16;

// The kernel writes a signal frame this many bytes below the stack pointer, so anything lower is
// lost by the time a handler runs.
inline constexpr int32_t kRedZoneSize = 128;

inline constexpr std::array<std::string_view, kRegisterCount> kRegisterNames = {
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
    "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"};

// Return addresses are never signed.
constexpr Address StripSignature(Address return_address) { return return_address; }

}  // namespace cpu

namespace internal {

// Where a packed rule can say that a callee-saved register is, from the return address: pushed some
// words after it.
inline constexpr size_t kSlotBits = 4;
constexpr int64_t SlotOffset(size_t /*callee_saved_index*/, size_t code) {
  return -8 * static_cast<int64_t>(code);
}
constexpr size_t NearestSlotCode(size_t /*callee_saved_index*/, int64_t offset) {
  return static_cast<size_t>(-offset / 8);
}

}  // namespace internal
}  // namespace vmp
