#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "vm_profiler/target/held_file.h"

namespace vmp::internal {

// What a launcher has to know of a program before it runs.
struct ProgramFacts {
  std::pair<int, int> word_size_and_cpu;  // In the file format's own codes.
  bool has_loader = false;                // False if it is linked statically.
  std::vector<std::string> libraries;
};

// The folder for the system's file format defines these. The first gives nothing for a file that is
// not in that format.
std::optional<ProgramFacts> ReadProgramFacts(std::span<uint8_t> file);
bool HasSection(const HeldFile& file, std::string_view name);

}  // namespace vmp::internal
