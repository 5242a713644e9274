// Parsers for what a JIT lists. Each takes the bytes so far, and leaves an unfinished entry in
// them.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "codemap/region.h"

namespace vmp::internal {

struct ListedCode {
  Region region;                      // With no rules.
  std::vector<uint8_t> bytes;         // Empty unless the listing has a copy.
  std::optional<Address> moved_from;  // With this, only the region's range is set.
  std::chrono::nanoseconds time{};    // Monotonic. Zero if it is not known.
};

// Lines of "START SIZE NAME". Any other line is skipped.
std::vector<ListedCode> ParsePerfMap(std::string& unread);

class JitdumpParser {
 public:
  // After anything that makes no sense, the rest of the file is skipped.
  std::vector<ListedCode> Parse(std::string& unread);

 private:
  enum class Stage : uint8_t { kHeader, kRecords, kBroken };

  size_t ParseHeader(std::span<const uint8_t> bytes);
  size_t ParseRecord(std::span<const uint8_t> bytes, std::vector<ListedCode>& listed);

  Stage stage_ = Stage::kHeader;
  bool has_monotonic_times_ = false;
  // Lines come in a record before their code's.
  Address lines_for_;
  Region lines_;
};

}  // namespace vmp::internal
