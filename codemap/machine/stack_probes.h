#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <span>

#include "codemap/machine/instruction.h"

namespace vmp::machine {

// Under the Win64 ABI, a function that needs more than a page of stack takes it like this:
//
//   mov eax, SIZE
//   call __chkstk
//   sub rsp, rax
//
// The probe preserves rax, so the stack pointer moves by a constant, though no instruction says so.
// Pass each instruction to Follow in order, and it makes the last one say so.
class StackProbes {
 public:
  // `bytes` is the instruction's encoding.
  void Follow(Instruction& in, std::span<const uint8_t> bytes) {
    if (!internal::Abi::kCallsStackProbes) return;
    const auto is = [bytes](std::initializer_list<uint8_t> opcode, size_t immediate_size = 0) {
      return bytes.size() == opcode.size() + immediate_size &&
             std::ranges::equal(opcode, bytes.first(opcode.size()));
    };
    constexpr Register kSizeRegister{0};  // rax

    if (is({0xb8}, sizeof size_) || is({0x48, 0xc7, 0xc0}, sizeof size_)) {
      std::memcpy(&size_, bytes.last(sizeof size_).data(), sizeof size_);
      has_called_ = false;
    } else if (in.op == Instruction::Op::kCall && !has_called_) {
      has_called_ = true;
    } else if (size_ >= kPageSize && (is({0x48, 0x29, 0xc4}) || is({0x48, 0x2b, 0xe0}))) {
      in = {.offset = in.offset,
            .size = in.size,
            .op = Instruction::Op::kLoadAddress,
            .to = Operand::InRegister(cpu::kStackPointer),
            .from = Operand::At(cpu::kStackPointer, -size_)};
    } else if (in.ends_block() || in.Writes(kSizeRegister)) {
      size_ = 0;
    }
  }

 private:
  // Compilers begin to probe a little short of a page.
  static constexpr int32_t kPageSize = 4000;

  int32_t size_ = 0;  // What rax holds, or zero.
  bool has_called_ = false;
};

}  // namespace vmp::machine
