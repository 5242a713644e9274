// Decodes as much of an A64 instruction as it takes to follow a frame. Disassemblers allocate, so
// the verifier's signal handler cannot use one. Everything here is async-signal-safe.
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
    kSign,     // Adds, checks or strips a signature, and so leaves an address what it is.
    kAdd,      // first = base + offset
    kAddress,  // first = pc + offset, or with `is_page` that from the start of pc's page
    // These two move `first` and then `second` from or to `bytes` at base + offset. With no base,
    // that is pc + offset.
    kLoad,
    kStore,
    // The rest change the flow of control. These four go to `base`, or with none to pc + offset.
    kCall,
    kJump,
    kBranch,  // Conditionally.
    kReturn,
    kSystemCall,
    kTrap,
  };

  bool Writes(Register reg) const { return (written >> Raw(reg) & 1) != 0; }

  Kind kind = Kind::kOther;
  uint32_t written = 0;  // A bit for each Register, whether it is named below or not.
  // Only whole general registers are named.
  std::optional<Register> first, second, base;
  int64_t offset = 0;
  uint8_t bytes = 0;
  int32_t added_to_base = 0;  // By a load or a store, once it has used the old value.
  bool is_indexed = false;    // The address also depends on another register.
  bool is_page = false;
  bool is_exclusive = false;
};

Decoded Decode(Word word);

}  // namespace vmp::internal::aarch64
