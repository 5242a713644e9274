#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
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
inline constexpr std::array kCalleeSaved = {Register::kRbp, Register::kRbx, Register::kR12,
                                            Register::kR13, Register::kR14, Register::kR15};

// The DWARF number of the program counter.
inline constexpr uint64_t kDwarfProgramCounter = 16;

// The kernel writes a signal frame this many bytes below the stack pointer, so anything lower is
// lost by the time a handler runs.
inline constexpr int32_t kRedZoneSize = 128;

inline constexpr std::array<std::string_view, kRegisterCount> kRegisterNames = {
    "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
    "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"};

}  // namespace cpu
}  // namespace vmp
