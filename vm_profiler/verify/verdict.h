// What `vmp verify` asks of a burst, and what it can find.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string_view>

namespace vmp::internal {

struct BurstOptions {
  uint32_t steps = 2000;
  // The mean CPU time for which a thread runs freely in between.
  std::chrono::microseconds gap{10'000};
  bool frame_pointers = false;  // Checks a plain frame-pointer walk instead.
};

enum class Verdict : uint8_t {
  kConfirmed,    // Exact, and a call or a return showed the caller to be right.
  kUnconfirmed,  // Exact for all that the burst showed, which did not include the caller.
  kGuessed,      // It would be one of those, but the walk had guessed.
  kIncomplete,
  kWrong,
  // These two count frames rather than steps, over all the exact steps.
  kConfirmedFrames,
  kUnconfirmedFrames,
};
inline constexpr std::array<std::string_view, 7> kVerdictNames = {
    "confirmed", "unconfirmed",      "guessed",           "incomplete",
    "wrong",     "confirmed frames", "unconfirmed frames"};

// The findings travel as a Profile, in which each sample's weight is a count. A sample that counts
// steps has the labels "verdict", "code" for the tier that was running, and "offset". The offset is
// in the sample's one frame, whose rule is at fault if any is. A sample that counts frames by the
// source of their rule has only this label.
inline constexpr std::string_view kProvenanceLabel = "provenance";

}  // namespace vmp::internal
