#pragma once

#include <array>

#include "codemap/cpu.h"

namespace vmp::machine {

// Register follows DWARF's numbering, but machine code, Zydis and asmjit all use this one.
inline constexpr std::array kRegistersByEncoding = {
    Register::kRax, Register::kRcx, Register::kRdx, Register::kRbx, Register::kRsp, Register::kRbp,
    Register::kRsi, Register::kRdi, Register::kR8,  Register::kR9,  Register::kR10, Register::kR11,
    Register::kR12, Register::kR13, Register::kR14, Register::kR15};

}  // namespace vmp::machine
