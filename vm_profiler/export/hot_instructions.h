// The machine code that a profile has kept, with the samples at each instruction.
#pragma once

#include <string>
#include <vector>

#include "vm_profiler/profile.h"

namespace vmp::internal {

struct InstructionListing {
  struct Row {
    CodeOffset offset{};
    std::string text;  // Empty for a row that stands for instructions with no sample near them.
    int64_t weight = 0;
    // Of a sampled instruction, such as "app.js:2 in square:  return x * x;". It may be empty.
    std::string source;
  };

  FunctionIndex function{};  // The one that the code was compiled for.
  Tier tier{};
  Address start;
  std::set<FunctionIndex> sampled_functions;  // That one, and those that were inlined into it.
  int64_t weight = 0;
  std::vector<Row> rows;
};

// Returns up to `most` listings, the heaviest first. Unless `is_wanted` is empty, it has an entry
// for each function, and only code with a sample in one of those is listed.
std::vector<InstructionListing> ListHotInstructions(const Profile& profile, size_t most,
                                                    const std::vector<bool>& is_wanted = {});

}  // namespace vmp::internal
