// Walks stacks, records and labels that the input lays out between guard pages. The walker's reads
// are exempt from AddressSanitizer, so only a real fault shows that one went too far.
#pragma once

#include "tests/fuzz/targets.h"
#include "vm_profiler/walk.h"

namespace vmp::fuzz {

// Stands for a bug in the walker, so that a test can show that the fuzzer finds one.
using PlantedRead = void (*)(const Context& context, const ThreadStacks& stacks);

bool WalkStacks(Bytes bytes, PlantedRead planted = nullptr);

// The input begins with a table of rules. This is a valid rest, with one record of each kind.
std::string WalkerSeedAfterTable();

}  // namespace vmp::fuzz
