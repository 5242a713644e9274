// Reads unwind codes. Everything here is async-signal-safe if the ImageBytes are.
#pragma once

#include <array>
#include <optional>

#include "codemap/pdata/format.h"
#include "codemap/unwind_rule.h"

namespace vmp::pdata {

// What a function's prologue has done by the time it reaches some instruction.
struct BuiltFrame {
  std::span<const Register> pushed() const { return std::span(pushes).first(push_count); }

  UnwindRule rule;
  // An epilogue frees these bytes, and then pops these registers in this order.
  int64_t allocated_bytes = 0;
  std::array<Register, cpu::kRegisterCount> pushes{};
  size_t push_count = 0;

  bool is_in_prologue = false;  // If not, the same holds for the rest of the function's body.
  // Where the function is entered. A compiler may split a function into several RuntimeFunctions.
  Rva entry{};
};

// Gives nothing if the unwind data is damaged, or of an unknown version.
std::optional<BuiltFrame> ReadFrame(const ImageBytes& image, RuntimeFunction function, Rva address);

}  // namespace vmp::pdata
