// Unwind rules from machine code alone. docs/inference.md says what it can follow.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "codemap/result.h"
#include "codemap/unwind_table.h"

namespace vmp {

inline constexpr size_t kLargestInferredCode = size_t{16} << 20;

struct InferOptions {
  // A place where control comes in from outside, and the rule that holds there.
  struct Entry {
    CodeOffset offset{};
    UnwindRule rule;
  };

  // With none, the code is entered at its start: by a call or, if that cannot be so, with a
  // frame-pointer frame already built.
  std::vector<Entry> entries;
  // Whether callees pop what was pushed for them, for calls where the code itself does not tell.
  bool callees_pop_arguments = false;
  // Whether the first call is to a shared prologue, which returns with a frame-pointer frame built.
  bool first_call_builds_frame = false;
  // Rules to check, such as the compiler's. They stand wherever inference is unsure.
  UnwindTable supplied;
};

struct InferredRules {
  // It has a gap wherever inference is unsure. A walk guesses there, and says so.
  UnwindTable rules;
  size_t instructions = 0;
  size_t unsure_instructions = 0;
  // The instructions whose supplied rule was wrong, and has been replaced.
  std::vector<CodeOffset> corrected;
};

// Reads no memory but `code`, which may be a copy of what runs at `address`. Its time is linear in
// the size. Any thread, but no signal handler.
Result<InferredRules> InferRules(std::span<const uint8_t> code, Address address,
                                 const InferOptions& options = {});

}  // namespace vmp
