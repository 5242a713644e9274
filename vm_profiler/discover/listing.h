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
  // In order of how much they say.
  enum class Source : uint8_t { kProfilingApi, kJitdump, kDebugger, kPerfMap };

  bool has_plausible_range() const {
    const AddressRange range = region.range;
    return range.size > 0 && range.size <= UINT32_MAX && range.start != Address() &&
           range.start < range.end();
  }

  Region region;  // Has no unwind rules.
  // Set if the code moved. `region` then has only its new range and its tier.
  std::optional<Address> moved_from;
  Source source = Source::kPerfMap;
  // The code came between these two monotonic times. They are equal if the listing dates it, and
  // zero if nothing is known.
  std::chrono::nanoseconds came_after{};
  std::chrono::nanoseconds came_by{};
  // Its unwind data, if any, and the address that the pointers in that are relative to.
  std::vector<uint8_t> eh_frame;
  Address eh_frame_address;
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
  void AddLines(Region& region);

  Stage stage_ = Stage::kHeader;
  bool has_monotonic_times_ = false;
  bool has_plain_line_addresses_ = false;
  // A jitdump gives lines and unwind data in records before that of their code, so they wait here.
  Address lines_for_;
  Region lines_;
  std::vector<uint8_t> eh_frame_;
};

}  // namespace vmp::internal
