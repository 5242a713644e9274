// Decodes as much of an A64 instruction as it takes to follow a frame. Disassemblers allocate, so
// the verifier's signal handler cannot use one. Everything here is async-signal-safe.
//
// Most code wants the CPU-neutral machine::Instruction that is made from this. These fields are for
// code that has to know the encoding, such as the stepper that emulates branches.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>

#include "codemap/cpu.h"

namespace vmp::internal::aarch64 {

inline constexpr size_t kInstructionSize = 4;

enum class Word : uint32_t {};

inline Word WordAt(const void* code) {
  Word word{};
  std::memcpy(&word, code, sizeof word);
  return word;
}

constexpr uint32_t Bits(Word word, int high, int low) {
  return Raw(word) >> low & ((2U << (high - low)) - 1);
}

struct Decoded {
  enum class Kind : uint8_t {
    kInvalid,
    kOther,
    kNop,
    kSign,     // Adds, checks or strips a pointer-authentication code. The address is unchanged.
    kAdd,      // first = base + offset
    kAddress,  // first = pc + offset. With `is_page`, pc is first rounded down to its page.
    // A load or a store accesses `bytes` of memory at base + offset, or at pc + offset if it has no
    // base. `first` is the register for the lower word, and `second` for the upper one of a pair.
    kLoad,
    kStore,
    // The rest change the flow of control. The first four go to the address in `base`, or to pc +
    // offset if there is no base.
    kCall,
    kJump,
    kBranch,  // A conditional jump.
    kReturn,
    kSystemCall,
    kTrap,
  };

  bool Writes(Register reg) const { return (written >> Raw(reg) & 1) != 0; }

  Kind kind = Kind::kOther;
  // Has a bit for each Register that it writes, whether that is named below or not.
  uint32_t written = 0;
  // These are set only for all 64 bits of a general register.
  std::optional<Register> first, second, base;
  int64_t offset = 0;
  uint8_t bytes = 0;
  int32_t added_to_base = 0;  // What a pre- or post-indexed access writes back to its base.
  bool is_indexed = false;    // The address also depends on another register.
  bool is_page = false;
  bool is_exclusive = false;
};

Decoded Decode(Word word);

}  // namespace vmp::internal::aarch64
