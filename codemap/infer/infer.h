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

  // If there are none, the code is taken to be entered at its start by a call. If its instructions
  // rule that out, it is taken to be entered with a frame-pointer frame already built.
  std::vector<Entry> entries;
  // Whether a callee pops the arguments that were pushed for it. This decides only the calls for
  // which the code itself does not tell.
  bool callees_pop_arguments = false;
  // Whether the first call is to a shared prologue, which returns with a frame-pointer frame built.
  bool first_call_builds_frame = false;
  // Rules to check, such as the compiler's. They are kept wherever inference is unsure.
  UnwindTable supplied;
};

struct InferredRules {
  // The table has a gap wherever inference is unsure. A walk guesses there, and says so.
  UnwindTable rules;
  size_t instructions = 0;
  // Those in gaps, and those whose rule has lost a register that the prologue saved.
  size_t unsure_instructions = 0;
  // The instructions whose supplied rule was wrong, and has been replaced.
  std::vector<CodeOffset> corrected;
};

// Reads no memory but `code`, which may be a copy of what runs at `address`. It takes time linear
// in the size of the code. Any thread may call it, but it is not async-signal-safe.
Result<InferredRules> InferRules(std::span<const uint8_t> code, Address address,
                                 const InferOptions& options = {});

}  // namespace vmp
