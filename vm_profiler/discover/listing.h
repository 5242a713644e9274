// Parsers for perf maps and jitdumps, the files in which a JIT lists its code. The files are read
// as they grow, so each parser removes the whole entries from `unread`, and leaves an unfinished
// one there for the next call.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "codemap/region.h"

namespace vmp::internal {

struct ListedCode {
  Region region;               // Has no unwind rules yet.
  std::vector<uint8_t> bytes;  // The machine code, if the listing has a copy.
  // Set if the code moved. `region` then has only its new range and its tier.
  std::optional<Address> moved_from;
  std::chrono::nanoseconds time{};  // On the monotonic clock, or zero if unknown.
};

// Parses lines of the form "START SIZE NAME", and skips any other line.
std::vector<ListedCode> ParsePerfMap(std::string& unread);

class JitdumpParser {
 public:
  // After a malformed header, the next record cannot be found, so the rest of the file is skipped.
  std::vector<ListedCode> Parse(std::string& unread);

 private:
  enum class Stage : uint8_t { kHeader, kRecords, kBroken };

  size_t ParseHeader(std::span<const uint8_t> bytes);
  size_t ParseRecord(std::span<const uint8_t> bytes, std::vector<ListedCode>& listed);

  Stage stage_ = Stage::kHeader;
  bool has_monotonic_times_ = false;
  // A jitdump gives line numbers in a record before that of their code, so they wait here.
  Address lines_for_;
  Region lines_;
};

}  // namespace vmp::internal
